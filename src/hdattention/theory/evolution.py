"""State evolution as plain iteration, which message passing follows step by step."""

from collections.abc import Iterator
from typing import NamedTuple

from hdattention.model.problem import Problem
from hdattention.support.caveats import Caveat
from hdattention.theory import caveats
from hdattention.theory.exact.channel_side import ZERO
from hdattention.theory.scope import exact_prior, prior_for

_RUNAWAY = 1e8  # a q from which there is no way back
_LEVEL = 2  # of the nodes: each step takes only one average, so they can be fine
_PRECISION = 1e-3  # of the sampled prior's minimisations


class EvolutionStep(NamedTuple):
    """The three numbers after a step, their test error, and what led to them."""

    m: float
    q: float
    sigma: float
    test_error: float
    caveats: list[Caveat]
    q_hat: float | None = None
    m_hat: float | None = None
    sigma_hat: float | None = None
    delta: float | None = None
    epsilon: float | None = None
    eta: float | None = None


def first_sigma(problem: Problem) -> float:
    """Σ at the start. The factor makes the iterates share the problem's (β, λ) symmetry."""
    return 1 / problem.beta**2


def iterates(problem: Problem) -> Iterator[EvolutionStep]:
    """The start, Ŝ = 0, and every step from it. They end only if they run away."""
    return _exact(problem) if exact_prior(problem) else _sampled(problem)


def _exact(problem: Problem) -> Iterator[EvolutionStep]:
    prior, scores = prior_for(problem), ZERO
    channel = prior.channel(prior.rule(scores, _LEVEL))
    doubts = caveats.dominant_mode(prior.kurtosis)
    last = EvolutionStep(0.0, 0.0, first_sigma(problem), channel.test_error(scores), doubts)
    yield last
    while last.q <= _RUNAWAY:
        hats = channel.hats(problem.alpha, scores, last.sigma)
        learned = prior.respond(hats)
        if learned is None:
            return
        # At q = 0 the scores have no noise to differentiate by, and so no jump share.
        share = channel.stability(scores, last.sigma).jump_share if last.q else 0.0
        scores = learned.scores
        channel = prior.channel(prior.rule(scores, _LEVEL))
        last = EvolutionStep(
            m=learned.m,
            q=learned.q,
            sigma=learned.sigma,
            test_error=channel.test_error(scores),
            caveats=prior.caveats(learned) + caveats.jumps(share),
            q_hat=hats.q_hat,
            m_hat=hats.m_hat,
            sigma_hat=hats.sigma_hat,
            delta=learned.delta,
            epsilon=learned.epsilon,
            eta=learned.eta,
        )
        yield last


def _sampled(problem: Problem) -> Iterator[EvolutionStep]:
    from hdattention.theory.sampled.prior import BUDGET
    from hdattention.theory.sampled.solver import draws

    equations = next(draws(problem))
    channel = equations.channel
    scores, sigma = equations.scores(equations.start(known=0.0, sigma=first_sigma(problem)))
    doubts = caveats.dominant_mode(problem.target.kurtosis)
    last = EvolutionStep(0.0, 0.0, first_sigma(problem), channel.test_error(scores), doubts)
    yield last
    while last.q <= _RUNAWAY:
        equations.prior.budget = BUDGET
        step = equations.step(scores, sigma, _PRECISION)
        share = channel.stability(scores, sigma).jump_share if last.q else 0.0
        scores, sigma = equations.scores(step.x)
        summary = equations.prior.law.summary(step.hats, step.response)
        last = EvolutionStep(
            m=step.m.item(),
            q=step.q.item(),
            sigma=summary.sigma,
            test_error=channel.test_error(scores),
            caveats=doubts + caveats.jumps(share),
            q_hat=summary.q_hat,
            m_hat=summary.m_hat,
            sigma_hat=summary.sigma_hat,
        )
        yield last
