"""The Bayes-optimal floor of arXiv:2506.01582, for a target with uniformly random eigenvectors."""

import math
from dataclasses import dataclass

import numpy as np

from hdattention.model.problem import Problem, check_problem
from hdattention.support.errors import InputError
from hdattention.theory.channel.gaussian import Scores
from hdattention.theory.convolution.convolution import Convolution
from hdattention.theory.exact.ridgeless import root_in_delta
from hdattention.theory.limits import check_solvable
from hdattention.theory.scope import OWN_LOSS, PAPER, beyond, prior_for
from hdattention.theory.thresholds import orbit_dimension

_LEVEL = 3  # of the nodes: one average is cheap, so it takes fine ones


@dataclass(frozen=True)
class BayesOptimal:
    """The least errors that any estimator can reach, even one that knows μ0, Δ and β0.

    Attributes:
        mse: the least ‖Ŝ − S0‖²/d.
        test_error: the least test error of any predictor, an attention layer or not.
    """

    mse: float
    test_error: float


def bayes_optimal(problem: Problem) -> BayesOptimal:
    """The least errors that any estimator can reach on this data. The student plays no part.

    The mse e solves 2ᾱδ² = e + Δ/2, where e is also the least error with which S0 can be told from
    S0 + δZ. It is for one symmetric head on Gaussian tokens, with the square or the linear loss.
    """
    problem = _without_student(check_problem(problem))
    check_solvable(problem)
    prior = prior_for(problem)
    target = prior.target
    Q, revealed = target.second_moment + problem.noise / 2, 2 * problem.alpha * problem.constraints
    if problem.noise == 0 and problem.alpha >= orbit_dimension(target) / problem.constraints:
        return BayesOptimal(0.0, 0.0)

    def surplus(delta: float) -> float:
        error = _denoising_error(Convolution(target, delta))
        return (error + problem.noise / 2) / delta**2 - revealed

    mse = _denoising_error(Convolution(target, root_in_delta(surplus, math.sqrt(Q / revealed))))
    # Two draws from the posterior are twice as far apart, in mean square, as one from their mean.
    m = target.second_moment - mse
    scores = Scores(m / Q, (mse + problem.noise / 2) * (Q + m) / Q)
    return BayesOptimal(mse, prior.channel(prior.rule(scores, _LEVEL)).test_error(scores) / 2)


def _without_student(problem: Problem) -> Problem:
    reasons = beyond(problem.replace(heads=1), {*PAPER, OWN_LOSS})
    if problem.loss not in ("square", "linear"):
        reasons.append(f"the loss {problem.loss}")
    if not problem.target.semidefinite:
        reasons.append("a target that is not semidefinite")
    if reasons:
        raise InputError(
            f"the Bayes floor is not known for {' and '.join(reasons)}; it is for one symmetric "
            "head on Gaussian tokens, with the square or the linear loss"
        )
    return problem.replace(model="tied", heads=1, beta=problem.target_beta)


def _denoising_error(law: Convolution) -> float:
    """By whichever of two equal formulas cancels less.

    Under weak noise it is δ² − (4π²/3) δ⁴ ∫ μ_δ³. Under strong noise it is the variance of μ0 less
    that of the best estimate, ξ = Im(wG)/Im G.
    """
    mean, noise = law.target.mean, law.delta**2
    variance = max(law.target.second_moment - mean**2, 0.0)
    cubed = explained = 0.0
    for w, G, dx in law.quadrature():
        density = -G.imag / np.pi
        cubed += dx @ density**3
        explained += (dx * density) @ (w.real + w.imag * G.real / G.imag - mean) ** 2
    weak_form = noise - 4 / 3 * (np.pi * noise) ** 2 * cubed
    error = variance - explained if noise > variance else weak_form
    return float(np.clip(error, 0, variance))
