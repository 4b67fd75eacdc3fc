"""The Bayes-optimal floor of arXiv:2506.01582, for a target with uniformly random eigenvectors."""

import math
from dataclasses import dataclass

from hdattention.model.problem import Problem
from hdattention.theory.channel import Channel, Scores, label_variance, rule_for
from hdattention.theory.ridgeless import root_in_delta, thresholds
from hdattention.theory.scope import check_solvable
from hdattention.theory.spectra.convolution import Convolution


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

    The mse e solves 2ᾱδ² = e + Δ/2 with e = δ² − (4π²/3) δ⁴ ∫ μ_δ³.
    """
    problem = problem.replace(model="tied", beta=problem.target_beta)
    check_solvable(problem)
    Q, K = label_variance(problem), 2 * problem.alpha * problem.constraints
    if problem.noise == 0 and problem.alpha >= (thresholds(problem).bayes_recovery or 0):
        return BayesOptimal(0.0, 0.0)

    def denoising_error(delta: float) -> float:
        cubed = Convolution(problem.target, delta).cubed_density()
        return max(delta**2 - 4 * math.pi**2 / 3 * delta**4 * cubed, 0.0)

    delta = root_in_delta(
        lambda delta: (denoising_error(delta) + problem.noise / 2) / delta**2 - K, math.sqrt(Q / K)
    )
    mse = denoising_error(delta)
    # Two draws from the posterior are twice as far apart, in mean square, as one from their mean.
    m = problem.target.second_moment - mse
    scores = Scores(m / Q, (mse + problem.noise / 2) * (Q + m) / Q)
    return BayesOptimal(mse, Channel(problem, rule_for(problem, scores, 3)).test_error(scores) / 2)
