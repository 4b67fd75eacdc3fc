d: 20
seeds: 2
main_seeds: 2
weight_decays: [1.0e-2, 5.0e-4]
alphas: [0.1, 0.5]
noiseless_weight_decay: 1.0e-3
small_alphas: [0.1, 0.2, 0.3]
betas: [0.5, 1.0]
token_counts: [2, 3]
line_points: 3
network_alphas: [0.1, 0.6]
left_out_d: 12
left_out_samples: 4
