seeds: 8
histogram_ds: [400, 400, 200, 100]
rank_d: 100
modes_d: 200
line_points: 80
