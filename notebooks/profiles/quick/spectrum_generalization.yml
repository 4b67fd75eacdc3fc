seeds: 2
strengths: [3.0, 2.0, 0.3]
modes_d: 24
modes_alphas: [0.1, 0.5]
modes_weight_decays: [0.1, 0.4]
line_points: 3
histogram_alphas: [0.1, 4.0]
histogram_ds: [20, 20]
slider_alphas: [1.0]
slider_d: 16
