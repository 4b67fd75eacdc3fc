"""The matrix that training finds, as an exact prior describes it."""

from dataclasses import dataclass

from hdattention.support.arrays import Array
from hdattention.theory.channel.gaussian import Scores
from hdattention.theory.convolution.convolution import Convolution
from hdattention.theory.convolution.integrals import Moments


@dataclass(frozen=True, eq=False)
class LearnedMap:
    """Ŝ = η f(S0 + δZ), where f acts on eigenvalues.

    Attributes:
        law: that of the eigenvalues of S0 + δZ.
        epsilon: ε, or None if f has no threshold.
        m_hat: the m̂ that it came from, or 0 in an exact fit.
        extra: any further unknowns of its prior.
        stats: I, J, K and the like, for Ŝ/η.
        sigma: Σ. It is 0 for Ŝ = 0, and infinite in an exact fit.
        scores: the law of the scores that Ŝ gives a new sample.
        penalised: what λ̃ multiplies in the train loss; for the paper's student, Tr Ŝ/d.
    """

    law: Convolution
    epsilon: float | None
    eta: float
    m_hat: float
    extra: Array
    stats: Moments
    m: float
    q: float
    sigma: float
    scores: Scores
    penalised: float

    @property
    def delta(self) -> float:
        return self.law.delta

    @property
    def rank(self) -> float:
        return self.stats.rank

    @property
    def is_zero(self) -> bool:
        return self.sigma == 0

    @property
    def is_narrow(self) -> bool:
        """Whether it is the student's width, and not ε, that decides which eigenvalues are kept."""
        return self.epsilon is not None and self.stats.cut > self.epsilon
