d: 200
seeds: 8
peak_d: 100
threshold_d: 100
starts: 4
threshold_ratios: [0.4, 0.6, 0.7, 0.8, 1.3, 1.4, 1.6, 2.0]
line_points: 60
revealed: [0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6]
linear_alphas: [0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.35, 0.5]
threshold_seeds: 4
linear_seeds: 8
