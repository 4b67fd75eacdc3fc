"""The student of the gradient flow, mode by mode.

In the target's basis each mode has a size σ, which is what an infinitely wide student would give
it, and an age L. Under dV/dt = (a S0 − b S − ρ) V
they obey d log σ/dt = 2(a s − ρ − b σ) and dL/dt = 2 b σ. A student with p columns
gives a mode the share y = c D/(1 + c D) of one column, where D = e^L − 1 and the share of
the columns that is still free is c = 1 − Σ y/p.

At fixed a and b all this has a closed form, however fast the strong modes are. So the steps of the
integration need to follow only those two numbers.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, exprel

from hdattention.model.problem import Problem
from hdattention.model.targets import Eigenvalues, Spectrum
from hdattention.model.targets.discrete import Discrete
from hdattention.support.arrays import Array
from hdattention.theory import scalar
from hdattention.theory.channel.gaussian import Scores
from hdattention.theory.convolution.placement import quantiles
from hdattention.theory.scalar import TINY

_FREE_PRECISION = 1e-10  # in log c


class ModeStates(NamedTuple):
    """log σ and L for each distinct strength. Sizes span hundreds of decades."""

    log_size: Array
    age: Array


class Snapshot(NamedTuple):
    """The student at one time."""

    modes: ModeStates
    diagonal: Array  # of S, in the target's basis
    m: float
    q: float
    mse: float
    scores: Scores


class FlowStudent:
    """
    Attributes:
        s: the target's distinct strengths, ascending.
        weights: the share of the modes that has each.
        decay: ρ = λ̃/α.
    """

    def __init__(self, problem: Problem, target: Spectrum, d: int) -> None:
        self.target = target if isinstance(target, Discrete) else Eigenvalues(quantiles(target, d))
        self.s, self.weights = self.target.atoms
        self.width = round(problem.width * d) / d
        self.decay = problem.weight_decay * math.sqrt(self.width) / problem.alpha
        self.noise = problem.noise / 2

    def start(self, init_scale: float) -> Snapshot:
        log_size = np.full(len(self.s), math.log(math.sqrt(self.width) * init_scale**2))
        return self.snapshot(ModeStates(log_size, age=np.zeros(len(self.s))))

    def advance(self, modes: ModeStates, log_a: float, log_b: float, time: float) -> ModeStates:
        """The modes after that time at fixed a and b.

        With r = 2t(a s − ρ), the logistic equation gives 1/σ(t) = e^−r/σ + 2bt (1 − e^−r)/r, and
        L grows by log(1 + 2bt σ (e^r − 1)/r). Both are taken in logarithms.
        """
        r = 2 * time * (math.exp(log_a) * self.s - self.decay)
        brake = log_b + math.log(2 * time) + np.log(exprel(-np.abs(r)))
        log_size = -np.logaddexp(-modes.log_size - r, brake + np.maximum(-r, 0))
        ageing = np.logaddexp(0, modes.log_size + brake + np.maximum(r, 0))
        return ModeStates(log_size, modes.age + ageing)

    def snapshot(self, modes: ModeStates) -> Snapshot:
        age, weights = np.maximum(modes.age, TINY), self.weights
        log_D = age + np.log(-np.expm1(-age))
        log_c = self._log_free_share(log_D)
        c, y, rest = math.exp(log_c), expit(log_D + log_c), expit(-log_D - log_c)  # rest = 1 − y
        diagonal = np.exp(modes.log_size) * (y + c * rest)
        room = self.width * c + weights @ (y * rest)  # (p − Σ y²)/d, with nothing to cancel
        off_diagonal = (weights @ (diagonal * rest)) ** 2 / max(room, TINY)

        def distance(scale: float) -> float:
            """‖S − scale·S0‖²/d, which keeps its digits when it is tiny."""
            return float(weights @ (diagonal - scale * self.s) ** 2 + off_diagonal)

        m = float(weights @ (self.s * diagonal))
        slope = m / max(self.target.second_moment + self.noise, TINY)
        scores = Scores(slope, distance(slope) + slope**2 * self.noise)
        return Snapshot(modes, diagonal, m, q=distance(0), mse=distance(1), scores=scores)

    def _log_free_share(self, log_D: Array) -> float:
        """log c, from c + Σ y/p = 1."""

        def surplus(log_c: float) -> float:
            taken = self.weights @ expit(log_D + log_c) / self.width
            return float(math.exp(log_c) + taken - 1)

        lowest = -max(log_D.max() - math.log(self.width), 0) - 1  # since y ≤ c D
        return scalar.root(surplus, 2 * lowest, 0, _FREE_PRECISION)
