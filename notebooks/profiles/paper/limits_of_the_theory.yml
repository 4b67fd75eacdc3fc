seeds: 8
d: 200
amp_d: 300
map_d: 80
map_size: 16
starts: 8
peak_d: 150
peak_weight_decays: [1.0e-4, 1.0e-6]
dimensions: [25, 36, 50, 70, 100, 140, 200, 280, 400]
size_seeds: 48
line_points: 60
