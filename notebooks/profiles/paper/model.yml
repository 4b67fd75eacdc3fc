d: 200
samples: 100000
