d: 24
seeds: 2
alphas: [0.1, 0.5, 1.0]
samples: 2000
dimensions: [12, 50]
