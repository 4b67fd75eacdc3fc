untrained: true
passages: 2
keep: [8]
narrow_d: 24
narrow_decays: [1.0]
fitted: [[1, 3]]
rotary_fitted: [[1, 2]]
characters: 1500
token_d: 8
token_alphas: [1.0]
token_decay: 0.3
seeds: 2
