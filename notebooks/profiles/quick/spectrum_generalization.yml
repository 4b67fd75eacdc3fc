seeds: 2
histogram_alphas: [0.1, 4.0]
histogram_ds: [20, 20]
rank_kappa0s: [0.5]
rank_alphas: [0.1, 1.0]
rank_d: 16
strengths: [3.0, 2.0, 0.3]
modes_d: 24
modes_alphas: [0.1, 0.5]
modes_weight_decays: [0.1, 0.4]
line_points: 3
