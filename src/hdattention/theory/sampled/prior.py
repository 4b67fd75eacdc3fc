"""From the hats to Ŝ and Σ, by training the student on the objective of `objective.py`."""

from collections import deque
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from hdattention.optimise.certificates import certificate_for
from hdattention.optimise.iterate import Iterate, norm, penalised
from hdattention.optimise.lbfgs import Memory, lbfgs
from hdattention.optimise.preconditioners import preconditioner_for
from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory.sampled import weights
from hdattention.theory.sampled.algebra import combined, divided, gram, power, traces
from hdattention.theory.sampled.channel import MatrixHats
from hdattention.theory.sampled.draw import Draw
from hdattention.theory.sampled.geometry import PARTS, SYMMETRIC, TRACE, parts
from hdattention.theory.sampled.objective import Model, Objective
from hdattention.theory.sampled.size import SizedStudent

_STEPS = 60  # of L-BFGS in one minimisation. The hats will change anyway, and the next goes on
BUDGET = 12_000  # and in all, which takes some seconds
_WINDOW = 3  # steps over which the decrease is judged
_LOUDER = 10  # a part of Ŝ that is this much the smaller must be resolved on its own
_NOTHING = 1e-7  # logits' weights below this are Ŝ = 0
_SILENT = 3e-3  # of the variance that the noise gives Ŝ


class Trained(NamedTuple):
    """Where a minimisation ended."""

    point: Iterate
    is_zero: bool  # whether Ŝ = 0
    cut_short: bool = False  # whether it ran out of steps


@dataclass
class Response:
    """Σ of each part, as last measured, and which parts the noise still drives."""

    sigma: Array | None
    driven: Array


class SampledPrior:
    """Each minimisation starts where the last ended, since the hats change little between them.

    Attributes:
        trained: the end of the last one.
        budget: the steps of L-BFGS that are left.
    """

    def __init__(self, sized: SizedStudent, distances: Array, rng: np.random.Generator) -> None:
        self.problem, self.student, self._rng = sized.problem, sized.student, rng
        self.model, self.draw = Model(sized, distances), Draw(sized, distances, rng)
        self.certificate = certificate_for(self.student)
        self._preconditioner = preconditioner_for(self.student, sized.covariance)
        self._first = weights.first_weights(self.model, self.problem, self.draw, rng)
        self._memory, self._memory_shape = Memory(), self._first.shape
        self._response = Response(None, driven=np.array([True, not self.student.symmetric]))
        self.trained = self._zero(np.zeros((len(self._first), self.model.d, self.model.d)))
        self.budget = BUDGET

    def respond(self, hats: MatrixHats, precision: float) -> tuple[Array, Array]:
        """The `parts` of the whitened Ŝ, and the blocks of Σ.

        Ŝ is found to about `precision` times what the noise drives in it.
        """
        if self.budget < 0:
            raise ConvergenceError("the search reached its limit of work")
        draw, d = self.draw, self.model.d
        loudness = power(hats.q_hat[PARTS], 0.5)
        noise = combined(loudness, draw.Z)
        field = (noise + combined(hats.m_hat[PARTS], draw.S0)).sum(axis=0)  # m̂ S0 + q̂^½ Z
        field += np.multiply.outer(hats.m_hat[TRACE] @ traces(draw.S0[SYMMETRIC]), np.eye(d))
        pull = d / 2 * draw.whitened(field)

        if self.trained.is_zero and self._stays_zero(pull):
            self.trained = self._zero(-pull)
        else:
            noise_size = norm(loudness) / (norm(hats.sigma_hat[PARTS]) or 1)
            V = self._start(field, hats.sigma_hat, precision, noise_size)
            objective = Objective(self.model, V, pull, hats.sigma_hat)
            start = objective(V)
            if self.trained.cut_short and self.student.plain:  # a fresh guess may be ahead by now
                fresh = objective(weights.guess(self.model, draw, field, hats.sigma_hat))
                start = fresh if fresh.value < start.value else start
            noise_pulls = d / 2 * draw.whitened(noise[self._response.driven])
            self.trained = self._minimise(objective, start, noise_pulls, precision)
        if self.trained.is_zero:
            return np.zeros(draw.Z.shape), np.zeros(hats.q_hat.shape)
        S = parts(draw.whitened(self.model.matrices(self.trained.point.V)))
        return S, self._measure_response(S, loudness)

    def _start(self, field: Array, sigma_hat: Array, precision: float, noise_size: float) -> Array:
        if not self.trained.is_zero:
            V = self.trained.point.V
        elif self.student.plain:
            V = weights.guess(self.model, self.draw, field, sigma_hat)
        else:
            V = self._first
        if not self.student.factored:
            return V
        return weights.with_reserve(self.model, V, precision, noise_size, self._rng)

    def _minimise(
        self, objective: Objective, start: Iterate, noise_pulls: Array, precision: float
    ) -> Trained:
        if self._memory_shape != start.V.shape:
            self._memory, self._memory_shape = Memory(), start.V.shape
        point, values, steps = start, deque([start.value], _WINDOW + 1), 0
        for point in islice(lbfgs(objective, start, self._preconditioner, self._memory), _STEPS):
            steps += 1
            values.append(point.value)
            if self._is_nothing(point):
                break
            fall = (values[0] - values[-1]) / precision**2
            if steps >= _WINDOW and self._is_negligible(fall, objective, noise_pulls):
                break
        self.budget -= steps
        return Trained(point, self._is_nothing(point), cut_short=steps == _STEPS)

    def _is_negligible(self, fall: float, objective: Objective, noise_pulls: Array) -> bool:
        """Whether a fall of the objective is small beside what the noise gains in each part."""
        S = objective.latest
        gains = [abs(np.vdot(S, pull)) for pull in noise_pulls]
        if fall > min(sum(gains), _LOUDER * min(gains)):
            return False
        # Just above the threshold Ŝ gains far less than its overlap with the noise.
        return bool(fall <= np.vdot(S, self.model.bend(S, objective.curvature)))

    def _measure_response(self, S: Array, loudness: Array) -> Array:
        """Σ = ⟨Ŝ, Z⟩ q̂^−½, by Stein's lemma. The traces have none, since they see no noise."""
        sigma, last = divided(gram(S, self.draw.Z), loudness), self._response.sigma
        # A part that the noise no longer drives, as S⁻ can be under symmetric labels, adds nothing
        # to the scores. Its Σ cannot be measured, and stays as it was.
        variances = np.sum((sigma @ loudness) ** 2, axis=(1, 2))
        driven = variances >= _SILENT * variances.sum()
        if last is not None:
            sigma[~driven] = last[~driven]
        self._response = Response(sigma, driven)
        return np.array([*sigma, np.zeros(sigma.shape[1:])])

    def _is_nothing(self, point: Iterate) -> bool:
        return bool(np.abs(point.S).max() * self.problem.beta < _NOTHING)

    def _stays_zero(self, pull: Array) -> bool:
        """Whether the certificate shows that the penalty outweighs this pull on V = 0."""
        if not (self.student.plain and self.student.factored):
            return False
        return not self.certificate.violation(self._zero(-pull).point).any()

    def _zero(self, G: Array) -> Trained:
        """V = 0, where the data term has the gradient G in S."""
        V = np.zeros(self.student.shape)
        return Trained(penalised(self.student, V, np.zeros(G.shape), 0.0, V, G), is_zero=True)
