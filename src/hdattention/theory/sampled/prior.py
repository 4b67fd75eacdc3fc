"""From the hats to Ŝ and Σ, by training the student on the objective of `objective.py`."""

from collections import deque
from itertools import islice
from typing import NamedTuple

import numpy as np

from hdattention.optimise.certificates import certificate_for
from hdattention.optimise.iterate import Iterate, penalised
from hdattention.optimise.lbfgs import Memory, lbfgs
from hdattention.optimise.preconditioners import preconditioner_for
from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory.sampled import weights
from hdattention.theory.sampled.channel import MatrixHats
from hdattention.theory.sampled.draw import Draw
from hdattention.theory.sampled.factored import FactoredLaw
from hdattention.theory.sampled.law import Forces, Layout, ScoreLaw
from hdattention.theory.sampled.objective import Objective, matrices
from hdattention.theory.sampled.sequences import SequenceLaw
from hdattention.theory.sampled.size import SizedStudent

_STEPS = 60  # of L-BFGS in one minimisation. The hats will change anyway, and the next goes on
BUDGET = 12_000  # and in all, which takes some seconds
_WINDOW = 3  # steps over which the decrease is judged
_LOUDER = 10  # a part of Ŝ that is this much the smaller must be resolved on its own
_NOTHING = 1e-7  # logits' weights below this are Ŝ = 0


class Trained(NamedTuple):
    """Where a minimisation ended."""

    point: Iterate
    is_zero: bool  # whether Ŝ = 0
    cut_short: bool = False  # whether it ran out of steps


class SampledPrior:
    """Each minimisation starts where the last ended, since the hats change little between them.

    Attributes:
        law: that of the scores on this draw.
        trained: the end of the last one.
        budget: the steps of L-BFGS that are left.
    """

    def __init__(self, sized: SizedStudent, layout: Layout, rng: np.random.Generator) -> None:
        self.problem, self.student, self._rng = sized.problem, sized.student, rng
        self._distances, self.draw = layout.distances, Draw(sized, layout.distances, rng)
        law = FactoredLaw if self.problem.token_law.is_separable else SequenceLaw
        self.law: ScoreLaw = law(sized, layout, self.draw, rng)
        self.certificate = certificate_for(self.student)
        self._preconditioner = preconditioner_for(self.student, sized.covariance, self.law.keys)
        self._first = weights.first_weights(self.student, self.problem, self.draw, rng)
        self._memory, self._memory_shape = Memory(), self._first.shape
        self.trained = self._zero(np.zeros((len(self._first), self.draw.d, self.draw.d)))
        self.budget = BUDGET

    def respond(self, hats: MatrixHats, precision: float) -> tuple[Array, Array]:
        """The stack of Ŝ, found to about `precision` times what the noise drives in it; and Σ."""
        if self.budget < 0:
            raise ConvergenceError("the search reached its limit of work")
        forces = self.law.forces(hats)
        if self.trained.is_zero and self._stays_zero(forces.pull):
            self.trained = self._zero(-forces.pull)
        else:
            self.trained = self._minimise(forces, precision)
        if self.trained.is_zero:
            return np.zeros(forces.pull.shape), np.zeros(hats.q_hat.shape)
        S = matrices(self.student, self.trained.point.V, self._distances)
        return S, self.law.response(S, hats)

    def _start(self, forces: Forces, precision: float) -> tuple[Objective, Iterate]:
        """The objective about the weights to start from, and its value there."""
        student, last = self.student, self.trained
        if not last.is_zero:
            V = last.point.V
        elif student.plain:
            V = weights.guess(student, forces)
        else:
            V = self._first
        if student.factored:
            V = weights.with_reserve(student, V, precision, forces.noise_size, self._rng)
        objective = Objective(student, self._distances, V, forces)
        start = objective(V)
        if last.cut_short and student.plain:  # a fresh guess may be ahead by now
            fresh = objective(weights.guess(student, forces))
            start = fresh if fresh.value < start.value else start
        return objective, start

    def _minimise(self, forces: Forces, precision: float) -> Trained:
        objective, start = self._start(forces, precision)
        if self._memory_shape != start.V.shape:
            self._memory, self._memory_shape = Memory(), start.V.shape
        point, values, steps = start, deque([start.value], _WINDOW + 1), 0
        for point in islice(lbfgs(objective, start, self._preconditioner, self._memory), _STEPS):
            steps += 1
            values.append(point.value)
            if self._is_nothing(point):
                break
            fall = (values[0] - values[-1]) / precision**2
            if steps >= _WINDOW and _is_negligible(fall, objective.latest, forces):
                break
        self.budget -= steps
        return Trained(point, self._is_nothing(point), cut_short=steps == _STEPS)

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


def _is_negligible(fall: float, S: Array, forces: Forces) -> bool:
    """Whether a fall of the objective is small beside what the noise gains in each part of S."""
    gains = [abs(np.vdot(S, pull)) for pull in forces.noise_pulls]
    if fall > min(sum(gains), _LOUDER * min(gains)):
        return False
    # Just above the threshold Ŝ gains far less than its overlap with the noise.
    return bool(fall <= np.vdot(S, forces.positive_bend(S)))
