"""The sample sizes at which a student with vanishing weight decay changes its behaviour."""

from dataclasses import dataclass

import numpy as np

from hdattention.model.problem import Problem, check_problem
from hdattention.model.targets import MarchenkoPastur, Spectrum
from hdattention.support.errors import InputError
from hdattention.theory.scope import prior_for


@dataclass(frozen=True)
class Thresholds:
    """Values of α at vanishing weight decay. The last two are None under label noise.

    Attributes:
        interpolation: the largest α at which the model fits noisy labels exactly. Without noise
            it is the limit Δ → 0. It is never more than a student's count of parameters allows,
            and for a narrow one that bound is all that is known.
        perfect_recovery: the α from which the model's test error is exactly zero. None if the
            student is narrower than the target's rank.
        bayes_recovery: the α from which the best possible estimator's is.
    """

    interpolation: float
    perfect_recovery: float | None
    bayes_recovery: float | None


def thresholds(problem: Problem) -> Thresholds:
    """The thresholds of a tied or direct student on Gaussian tokens. α and λ play no part."""
    ridgeless = check_problem(problem).replace(weight_decay=0)
    try:
        prior = prior_for(ridgeless)
    except InputError as error:
        raise InputError(f"thresholds are for the limit of no weight decay, and {error}") from None
    per_sample = problem.constraints
    if problem.noise > 0:
        return Thresholds(prior.interpolation() / per_sample, None, None)
    recovery = prior.recovery()
    return Thresholds(
        prior.interpolation() / per_sample,
        None if recovery is None else recovery / per_sample,
        orbit_dimension(prior.target) / per_sample,
    )


def orbit_dimension(target: Spectrum) -> float:
    """Free parameters over d² of a matrix with this spectrum: (1 − Σ multiplicity²/d²)/2."""
    if isinstance(target, MarchenkoPastur):
        return (1 - (1 - target.rank) ** 2) / 2
    shares = np.unique(target.values, return_counts=True)[1] / target.d
    return float(1 - shares @ shares) / 2
