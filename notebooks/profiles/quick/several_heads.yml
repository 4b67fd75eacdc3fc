d: 15
seeds: 2
alphas: [1.0, 2.0]
line_alphas: [2.0]
unspecialised_alphas: [1.0]
example_alpha: 1.0
path_dimensions: [10]
count_alphas: [2.0]
head_counts: [1, 2]
dimensions: [10, 15]
