"""The eigenvalues of S0 + δZ, and the integrals over them that an exact prior needs.

`convolution.py` has their law μ_δ, and `integrals.py` has I, J and K. Both call the loops in
`subordination.py` and `contours.py`, which numba compiles if it is there and which otherwise run as
they stand. `placement.py` turns a law into one matrix, for the theories that need one.
"""
