"""Theory and training for single-head attention in high dimensions (arXiv:2509.24914)."""

from hdattention.api import learning_curve, read_store, simulate, sweep
from hdattention.errors import ConvergenceError, InputError
from hdattention.problem import Problem
from hdattention.spectra.targets import Eigenvalues, MarchenkoPastur, PowerLaw

__all__ = [
    "ConvergenceError",
    "Eigenvalues",
    "InputError",
    "MarchenkoPastur",
    "PowerLaw",
    "Problem",
    "learning_curve",
    "read_store",
    "simulate",
    "sweep",
]
