seeds: 8
histogram_ds: [400, 400, 200, 100]
rank_d: 100
modes_d: 300
strengths: [8.0, 6.0, 4.5, 3.5, 2.75, 2.0, 1.5, 0.4, 0.3]
line_points: 80
