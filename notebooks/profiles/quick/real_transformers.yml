untrained: true
passages: 2
keep: [8]
narrow_d: 24
narrow_decays: [1.0]
fitted: [[1, 3]]
characters: 1500
token_d: 8
token_alphas: [1.0]
token_decays: [0.1, 0.3]
seeds: 2
