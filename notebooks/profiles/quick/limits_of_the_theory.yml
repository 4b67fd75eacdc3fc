d: 20
seeds: 2
dimensions: [10, 14, 20]
size_seeds: 2
amp_d: 24
map_d: 12
map_size: 2
map_least_weight_decay: 1.0e-3
starts: 2
peak_dimensions: [10, 14]
mode_dimensions: [16, 32]
mode_alphas: [0.3, 1.0]
alphas: [0.1, 0.5]
line_points: 2
