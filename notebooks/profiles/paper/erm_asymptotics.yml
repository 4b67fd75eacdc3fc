d: 200
seeds: 8
main_seeds: 16
line_points: 100
