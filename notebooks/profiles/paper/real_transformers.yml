keep: [1, 2, 4, 8, 12, 16, 24, 32, 40, 48, 56, 60]
characters: 130000
token_d: 48
token_alphas: [0.25, 0.35, 0.5, 0.7, 1.0]
seeds: 8
