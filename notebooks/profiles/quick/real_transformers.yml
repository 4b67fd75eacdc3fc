untrained: true
passages: 2
keep: [8]
narrow_d: 24
narrow_decays: [1.0]
token_d: 12
token_alphas: [1.0]
seeds: 2
