seeds: 2
d: 20
amp_d: 24
map_d: 12
map_size: 2
map_least_weight_decay: 1.0e-3
starts: 2
peak_d: 12
peak_alphas: [0.1, 0.16]
peak_weight_decays: [1.0e-3]
dimensions: [10, 14, 20]
size_seeds: 2
alphas: [0.1, 0.5]
line_points: 2
