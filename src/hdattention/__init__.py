"""Theory and training for single-head attention in high dimensions (arXiv:2509.24914)."""

from hdattention.experiments.amp import state_evolution
from hdattention.experiments.api import learning_curve, read_store, simulate, sweep
from hdattention.experiments.terms import MeasuredTerms, measure_terms
from hdattention.model.problem import Problem
from hdattention.model.targets import Eigenvalues, MarchenkoPastur, PowerLaw
from hdattention.support.errors import ConvergenceError, InputError
from hdattention.theory.bayes import BayesOptimal, bayes_optimal
from hdattention.theory.curves import best_weight_decay
from hdattention.theory.decomposition import Decomposition, decompose
from hdattention.theory.ridgeless import Thresholds, thresholds
from hdattention.theory.solution import Solution
from hdattention.theory.solver import solve
from hdattention.theory.spectrum import LearnedSpectrum, learned_spectrum
from hdattention.training.run import Run

__all__ = [
    "BayesOptimal",
    "ConvergenceError",
    "Decomposition",
    "Eigenvalues",
    "InputError",
    "LearnedSpectrum",
    "MarchenkoPastur",
    "MeasuredTerms",
    "PowerLaw",
    "Problem",
    "Run",
    "Solution",
    "Thresholds",
    "bayes_optimal",
    "best_weight_decay",
    "decompose",
    "learned_spectrum",
    "learning_curve",
    "measure_terms",
    "read_store",
    "simulate",
    "solve",
    "state_evolution",
    "sweep",
    "thresholds",
]
