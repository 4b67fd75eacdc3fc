d: 200
seeds: 8
samples: 100000
