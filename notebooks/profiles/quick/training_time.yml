d: 20
starts: [0.1, 0.001]
duration: 12.0
step: 0.2
batch: 256
step_sizes: [0.4, 0.2]
step_ds: [10, 20]
onset_d: 12
onset_modes: 2
onset_starts: [1.0e-2, 1.0e-4]
gammas: [1.0]
large_d: 5000
finite_d: 12
alphas: [0.5, 2.0]
seeds: 1
finite_duration: 10.0
