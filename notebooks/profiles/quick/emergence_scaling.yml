d: 32
seeds: 2
alphas: [0.1, 0.3, 1.0]
modes: 3
gammas: [1.0]
per_decade: 2
map_size: 4
