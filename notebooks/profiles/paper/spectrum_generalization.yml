seeds: 8
modes_d: 200
line_points: 80
histogram_ds: [400, 400, 200, 100]
slider_d: 100
