d: 20
weight_decays: [1.0e-2]
alphas: [0.1, 0.5]
peak_d: 16
threshold_d: 16
peak_weight_decay: 1.0e-3
peak_alphas: [0.1, 0.2, 0.5]
starts: 2
token_counts: [2, 3]
revealed: [0.2, 0.6]
threshold_weight_decay: 1.0e-3
threshold_ratios: [0.8, 1.3]
line_points: 3
linear_alphas: [0.1, 0.3]
seeds: 2
linear_seeds: 2
