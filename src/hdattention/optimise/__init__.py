"""Minimise a student's objective. Theory and training both use this.

An *iterate* is the objective at some weights, with its gradient (`iterate.py`). L-BFGS moves from
one to the next (`lbfgs.py`), along directions that a *preconditioner* has evened out
(`preconditioners.py`, and `moments.py` for tokens that are not white). A *certificate* says how far
an iterate is from rest (`certificates.py`).
"""
