d: 20
seeds: 2
alphas: [0.1, 0.4]
recovery_d: 12
recovery_kappa0s: [0.25]
least_weight_decay: 1.0e-3
map_size: 2
line_points: 2
