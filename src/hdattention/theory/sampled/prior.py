"""The student, trained against a few noisy matrices:

    argmin_V  Σ_blocks [½ Σ_ij Σ̂_ij ⟨S_i, S_j⟩ − Σ_i ⟨(m̂ S0 + q̂^½ Z)_i, S_i⟩] + 2·penalty(V)/d²

Times d²/2 this stands for the training objective, so the student's own gradient, preconditioner and
rank apply to it as they are.
"""

from collections import deque
from itertools import islice

import numpy as np

from hdattention.optimise.certificates import certificate_for
from hdattention.optimise.iterate import Iterate, norm, penalised
from hdattention.optimise.lbfgs import Memory, lbfgs
from hdattention.optimise.preconditioners import preconditioner_for
from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory.sampled.algebra import divided, gram, power
from hdattention.theory.sampled.draw import Draw, SizedStudent, combined
from hdattention.theory.sampled.geometry import parts

_START = 0.3  # the size of W
_WINDOW = 3  # steps over which the decrease is judged
_STEPS, BUDGET = 60, 12_000  # in one minimisation, and in all
_LIFT, _SETTLED = 0.03, 1e-3  # a size, and the precision from which no direction is lifted
_SPARE = 8  # columns
_NOTHING = 1e-7
_SILENT = 3e-3  # of the variance that the noise gives Ŝ


class SampledPrior:
    """It starts from its last weights, unless those `collapsed` to zero or lag behind a guess."""

    point: Iterate

    def __init__(self, sized: SizedStudent, distances: Array, rng: np.random.Generator) -> None:
        problem, student, covariance = sized
        self.problem, self.student, self.distances, self._rng = problem, student, distances, rng
        self.certificate = certificate_for(student)
        self._preconditioner = preconditioner_for(student, covariance)
        self.draw = Draw(sized, distances, rng)
        self.V = _START * student.unit * rng.standard_normal(student.shape)
        if rotary := problem.rotary:  # columns are slow to trade their frequencies
            own = self.draw.sides[:, np.arange(len(self.V)) % problem.target_heads]
            near = np.concatenate(own[: len(student.names)], axis=1)
            self.V = self.V / 2 + 0.8 * near @ rotary.nearest(near.shape[-1], student.p)
        self._start, self.collapsed, self._lagging = self.V, True, False
        self.budget, self._response = BUDGET, np.empty(0)
        self._heard = np.array([True, not student.symmetric])
        self._memory, self._memory_shape, self._C = Memory(), self.V.shape, covariance
        self._unit = np.eye(student.d) if self._C is None else self._C

    def respond(self, hats: list[Array], precision: float) -> tuple[Array, Array]:
        """The `parts` of the whitened Ŝ, and Σ = ⟨Ŝ, Z⟩ q̂^−½, under q̂, m̂ and Σ̂.

        Ŝ is found to about `precision` times what the noise drives in it. Its symmetric and its
        antisymmetric part also count alone, since one can be far the smaller.
        """
        (q_hat, m_hat, sigma_hat), draw, d = hats, self.draw, self.student.d
        if self.budget < 0:
            raise ConvergenceError("the search reached its limit of work")
        root = power(q_hat[:2], 0.5)
        noise = combined(root, draw.Z)
        field = (noise + combined(m_hat[:2], draw.S0)).sum(axis=0)
        field += np.multiply.outer(m_hat[2] @ draw.S0[0].trace(0, 1, 2) / d, np.eye(d))
        pull = d / 2 * draw.whitened(field)
        if self.collapsed:
            if self._stays_zero(-pull):
                return 0 * draw.Z, 0 * q_hat
            self.V = self._guess(field, sigma_hat) if self.student.plain else self._start
        if self.student.factored:
            self._lift(precision, norm(root) / (norm(sigma_hat[:2]) or 1))
        self._S = self._matrices(self.V)
        self._G = self._bent(self._S, sigma_hat) - pull
        # Σ̂ need not be positive. Adding a square about the last Ŝ leaves the fixed point alone.
        self._curvature = np.array([*power(sigma_hat[:2] @ sigma_hat[:2], 0.5), sigma_hat[2]])
        noise = d / 2 * draw.whitened(noise[self._heard])

        self.point, budget = self(self.V), self.budget
        if self._lagging and self.student.plain:
            self.point = min(self.point, self(self._guess(field, sigma_hat)), key=lambda p: p.value)
        if self._memory_shape != self.point.V.shape:
            self._memory, self._memory_shape = Memory(), self.point.V.shape
        values = deque([self.point.value], _WINDOW + 1)
        for point in islice(lbfgs(self, self.point, self._preconditioner, self._memory), _STEPS):
            self.point = point
            self.budget -= 1
            values.append(point.value)
            self.collapsed = np.abs(point.S).max() * self.problem.beta < _NOTHING
            fall = (values[0] - values[-1]) / precision**2 if len(values) > _WINDOW else np.inf
            drives = [abs(np.vdot(self._last, part)) for part in noise]
            # Just above the threshold Ŝ gains far less than its overlap with the noise.
            if self.collapsed or (
                fall <= min(sum(drives), 10 * min(drives))
                and fall <= np.vdot(self._last, self._bent(self._last, self._curvature))
            ):
                break
        self.V, self._lagging = self.point.V, budget - self.budget == _STEPS
        S = parts(draw.whitened(self._matrices(self.V)))
        response = divided(gram(S, draw.Z), root)
        # A part that the noise no longer drives, as S⁻ can be under symmetric labels, adds nothing
        # to the scores. Its Σ cannot be measured, and stays as it was.
        driven = np.sum((response @ root) ** 2, axis=(1, 2))
        self._heard = driven >= _SILENT * driven.sum()
        if self._response.size:
            response[~self._heard] = self._response[~self._heard]
        self._response = response
        return S, np.array([*response, 0 * response[0]])

    def __call__(self, V: Array, exact: bool = False) -> Iterate:
        """The objective, less its data term at the start, so that small changes keep digits."""
        student, d = self.student, self.student.d
        self._last = S = self._matrices(V)
        change = S - self._S
        # Only S loses digits to a difference, so the other products can be float32.
        G = self._G + self._bent(change.astype(np.float32), self._curvature)
        value = (np.vdot(change, self._G) + np.vdot(change, G)) / 2
        G = G.reshape(len(V), -1, d, d)
        gradient = student.pullbacks(V.astype(np.float32), self.distances, G.astype(np.float32))
        return penalised(student, V, S.reshape(G.shape)[:, 0], value, gradient, G[:, 0])

    def _matrices(self, V: Array) -> Array:
        return self.student.matrices(V, self.distances).reshape(-1, *[self.student.d] * 2)

    def _bent(self, S: Array, curvature: Array) -> Array:
        """The gradient of the quadratic term, which is linear in S."""
        d, (even, odd, along) = self.student.d, curvature.astype(S.dtype)
        C = self._unit.astype(S.dtype, copy=False)
        seen = S if self._C is None else C @ S @ C
        bend = combined(d / 4 * (even + odd), seen) + combined(d / 4 * (even - odd), seen).mT
        if along.any():
            bend += np.multiply.outer(along @ np.einsum("kij,ij", S, C) / 2, C)
        return bend

    def _stays_zero(self, G: Array) -> bool:
        """Whether the certificate shows V = 0 to be the minimum, where the data's gradient is G."""
        student, V = self.student, 0 * self.V
        self.point = penalised(student, V, 0 * G, 0.0, V, G)
        certified = student.plain and student.factored
        self.collapsed = certified and not self.certificate.violation(self.point).any()
        return self.collapsed

    def _guess(self, field: Array, sigma_hat: Array) -> Array:
        """The minimum without the penalty, whose directions are then shrunk, but not to zero."""
        student, inverse = self.student, power(sigma_hat[:2], -1, 0.02 * sigma_hat.max())
        S = combined(inverse, parts(field))[: 2 - student.symmetric].sum(axis=0)
        if self.draw.root is not None:
            S = (back := np.linalg.inv(self.draw.root)) @ S @ back
        V = student.factorize(S)
        if not student.factored:
            return V
        data = student.pullback(V, self._bent(self._matrices(V), sigma_hat))
        gain, cost = (np.sum(V * pull, axis=1) for pull in (data, student.penalty_slope(V)[1]))
        least = 0.02 / np.arange(1, student.p + 1) ** 2
        kept = np.maximum(1 - cost / np.maximum(gain, cost + 1e-300), least)
        return (V * np.sqrt(kept)[:, None])[..., : (gain > cost).sum(axis=1).max() + 2 * _SPARE]

    def _lift(self, precision: float, noise: float) -> None:
        """Keep every direction of the weights above a small size: one that is zero stays so.

        That size stays well below the `noise` in Ŝ, or it would swamp a tiny error. A plain student
        needs only a few more columns than it uses, and the rest would cost time.
        """
        V, student = self.V, self.student
        if precision <= _SETTLED and V.shape == student.shape:
            return
        squares = np.linalg.eigvalsh(V.mT @ V)
        size = min(max(squares.sum(axis=1).mean() / student.p, 1e-3 / self.problem.beta), noise)
        used = np.count_nonzero(squares > 1e-3 * size, axis=1).max()
        wanted, has = min(used + 2 * _SPARE, student.p), V.shape[2]
        if student.plain and not min(used + _SPARE, wanted) <= has <= wanted + _SPARE:
            V = V @ np.linalg.eigh(V.mT @ V)[1][..., ::-1]
            V = np.pad(V, ((0, 0), (0, 0), (0, wanted)))[..., :wanted]
        elif precision <= _SETTLED:
            return
        V = V + 1e-7 * student.unit * self._rng.standard_normal(V.shape)
        squares, axes = np.linalg.eigh(V.mT @ V)
        factors = np.sqrt(np.maximum(_LIFT * precision * size / np.maximum(squares, 1e-15), 1))
        self.V = V @ (axes * factors[:, None]) @ axes.mT
