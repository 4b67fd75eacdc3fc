"""The excess test error, split by what each part of the learned spectrum does wrong."""

import dataclasses
from dataclasses import dataclass
from typing import cast

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.errors import InputError
from hdattention.theory.channel.gaussian import Channel
from hdattention.theory.convolution.convolution import semicircle
from hdattention.theory.convolution.integrals import moments
from hdattention.theory.scope import CHANNEL, RIDGELESS, beyond, prior_for
from hdattention.theory.solution import Solution
from hdattention.theory.spectrum import learned_spectrum

_NUDGE = 1e-6  # of the logits' variance, for a finite difference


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
    and the terms overshoot, which shows as a large negative remainder. The paper's own split is
    that of a solution with `modes=0`.
    """
    spectrum = learned_spectrum(solution)
    _check_splittable(solution)
    eta, delta, epsilon = cast(list[float], [solution.eta, solution.delta, solution.epsilon])
    # These are small differences, so they need the very nodes that were used.
    rule = tuple(cast(Array, solution.internals.rule).tolist())
    channel = prior_for(solution.problem, solution.modes).channel(rule)

    def Phi(scale: float, variance: float = 0.0) -> float:
        """The test error of scale·S0, plus independent scores of that variance."""
        return channel.test_error(channel.along_target(scale, variance))

    best_scale, floor = channel.floor
    nudge = _NUDGE / solution.problem.beta**2
    c = best_scale**2 * (Phi(best_scale, nudge) - floor) / nudge
    mismatch = Phi(eta) - floor
    overfitting = c * moments(semicircle(delta), epsilon).J if delta else 0.0

    # A mode errs along its own direction, and an outlier also spills into others. A hidden mode has
    # a height of 0. Summed over the learned ones, the two make E_approx.
    modes, d = spectrum.modes, len(spectrum.modes)
    s, height = modes["strength"].to_numpy(), modes["eigenvalue"].to_numpy() / eta
    learned, along = modes["learned"].to_numpy(), height * modes["overlap"].to_numpy()
    costs = c * (along - s) ** 2 / d
    if solution.modes:
        costs[: solution.modes] = _costs_apart(channel, eta, along[: solution.modes] / d**0.5)
    costs += c * (height**2 - along**2) / d
    return Decomposition(
        floor=floor,
        overfitting=float(overfitting),
        underfitting=float(costs[~learned].sum()),
        approximation=float(costs[learned].sum()),
        mismatch=mismatch,
        remainder=float(solution.excess_error - overfitting - costs.sum() - mismatch),
        sensitivity=c,
        best_scale=best_scale,
    )


def _costs_apart(channel: Channel, eta: float, weights: Array) -> Array:
    """What each mode that is kept apart costs, as its weight in η S0 gives way to the student's.

    Its scores are not Gaussian, so c does not apply, and the channel itself is asked.
    """
    scores = channel.along_target(eta)
    right = cast(Array, scores.modes)
    errors = [
        channel.test_error(
            dataclasses.replace(scores, modes=np.append(eta * weights[:k], right[k:]))
        )
        for k in range(len(weights) + 1)
    ]
    return np.diff(errors)


def _check_splittable(solution: Solution) -> None:
    problem = solution.problem
    if problem.student.closed_form != "threshold":
        raise InputError(f"model must be tied to decompose the error, not {problem.model!r}")
    if beyond(problem, {*CHANNEL, RIDGELESS}):
        raise InputError(
            "decompose is for one head on Gaussian tokens, with no positions or Penalty"
        )
    if solution.cut != solution.epsilon:
        raise InputError(
            f"width must be above the rank to decompose the error, not {problem.kappa:g}"
        )
