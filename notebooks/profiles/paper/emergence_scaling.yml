d: 400
seeds: 8
per_decade: 8
map_size: 33
