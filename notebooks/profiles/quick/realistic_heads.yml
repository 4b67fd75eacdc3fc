d: 20
seeds: 2
alphas: [0.5]
widths: [0.1, 0.25]
head_d: 20
line_points: 3
