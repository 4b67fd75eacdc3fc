d: 200
seeds: 8
dimensions: [25, 36, 50, 70, 100, 140, 200, 280, 400]
size_seeds: 48
amp_d: 300
map_d: 80
map_size: 16
starts: 8
peak_dimensions: [25, 50, 100, 200]
mode_dimensions: [50, 100, 200, 400]
line_points: 60
