"""Fit a head to arrays of the reader's own.

`fit.py` checks the arguments, and `given.py` the arrays. `search.py` walks down the weight decays,
and at each `fitter.py` trains the head and estimates its left-out error. `result.py` has the `Fit`.
"""
