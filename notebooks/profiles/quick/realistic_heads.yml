d: 20
seeds: 2
alphas: [0.5]
widths: [0.1, 0.25]
search_alphas: [0.35]
map_widths: [0.1, 0.2]
map_alphas: [0.1, 0.3]
narrow_untied_alphas: [0.15]
other_count: 2
head_d: 20
bases: [100.0]
frequency_alphas: [0.3]
correlations: [0.3]
line_points: 3
