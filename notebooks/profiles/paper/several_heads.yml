d: 120
seeds: 8
alphas: [0.1, 0.14, 0.2, 0.24, 0.3, 0.4, 0.5, 0.7, 1.0, 2.0]
line_alphas: [0.12, 0.16, 0.18, 0.22, 0.27, 1.4]
unspecialised_alphas: [0.14, 0.2, 0.24, 0.3, 0.4, 0.5, 0.7, 1.0]
path_dimensions: [30, 60, 120]
dimensions: [30, 60, 120, 180]
