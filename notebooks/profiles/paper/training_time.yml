d: 200
step: 0.02
batch: 16384
step_sizes: [0.1, 0.05, 0.025, 0.0125]
step_ds: [50, 100, 200, 400]
onset_d: 100
onset_modes: 6
finite_d: 150
seeds: 8
