"""The excess test error, split by what each part of the learned spectrum does wrong."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from hdattention.support.errors import InputError
from hdattention.theory.convolution.convolution import semicircle
from hdattention.theory.convolution.integrals import moments
from hdattention.theory.scope import CHANNEL, RIDGELESS, beyond, prior_for
from hdattention.theory.solution import Solution
from hdattention.theory.spectrum import learned_spectrum


@dataclass(frozen=True)
class Decomposition:
    """Parts of the test error. The first six sum to it exactly.

    Attributes:
        floor: e0, the test error of the best multiple of S0.
        overfitting: c·E_over, from the noise bulk that survives the threshold.
        underfitting: c·E_under, from the modes still hidden.
        approximation: c·E_approx, from the error along the outliers.
        mismatch: the cost of a scale η other than the best.
        remainder: what the four terms, each computed from its own formula, leave unexplained.
        sensitivity: c, by which to divide a spectral term for its part of the weight error E_w.
        best_scale: η*, the multiple of S0 that reaches the floor.
    """

    floor: float
    overfitting: float
    underfitting: float
    approximation: float
    mismatch: float
    remainder: float
    sensitivity: float
    best_scale: float

    def row(self) -> dict[str, float]:
        """The fields as a dict, for building tables."""
        return dataclasses.asdict(self)


def decompose(solution: Solution) -> Decomposition:
    """Split the test error of a tied solution whose target has a few strong modes.

    The split is approximate. It is good for ε above 1.4δ; far below, the bulk carries signal
    and the terms overshoot, which shows as a large negative remainder.
    """
    spectrum = learned_spectrum(solution)
    problem, delta, epsilon = solution.problem, solution.delta, solution.epsilon
    if problem.student.closed_form != "threshold":
        raise InputError(f"model must be tied to decompose the error, not {problem.model!r}")
    if beyond(problem, {*CHANNEL, RIDGELESS}, solution.modes):
        raise InputError(
            "decompose is for one head on Gaussian tokens, with no positions or Penalty, solved "
            "with modes=0"
        )
    if epsilon is None or solution.cut != epsilon:
        raise InputError(
            f"width must be above the rank to decompose the error, not {problem.kappa:g}"
        )
    modes = spectrum.modes
    hidden, s = (modes.strength[modes.learned == flag].to_numpy() for flag in (False, True))
    height = s + delta**2 / s - epsilon
    over = moments(semicircle(delta), epsilon).J if delta else 0.0
    under = np.sum(hidden**2) / len(modes)
    approx = np.sum((delta**2 / s - epsilon) ** 2 + 2 * height * delta**2 / s) / len(modes)

    # These are small differences, so they need the very nodes that were used.
    channel = prior_for(problem).channel(tuple(solution._arrays["rule"].tolist()))

    def error(scale: float, extra: float = 0.0) -> float:
        return channel.test_error(channel.along_target(scale, extra))

    best_scale, floor = channel.floor
    nudge = 1e-6 / problem.beta**2
    c = best_scale**2 * (error(best_scale, nudge) - floor) / nudge
    terms = [float(c * over), float(c * under), float(c * approx), error(solution.eta) - floor]
    overfitting, underfitting, approximation, mismatch = terms
    remainder = solution.excess_error - sum(terms)
    return Decomposition(
        floor, overfitting, underfitting, approximation, mismatch, remainder, c, best_scale
    )
