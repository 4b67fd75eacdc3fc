"""The channel side of state evolution: what the matrix does to one sample, and it to the matrix."""
