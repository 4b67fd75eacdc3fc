d: 200
seeds: 8
recovery_d: 160
map_size: 24
line_points: 50
