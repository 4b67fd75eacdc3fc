"""The law μ_δ = μ0 ⊞ semicircle(δ) of S0 + δZ, by subordination: x = w + δ² G0(w), G(x) = G0(w)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import roots_legendre

from hdattention.model.targets import Target
from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError

# Real x is lifted by this fraction of δ. Above the axis the equation has one root with Im w > 0,
# so a root that is found is the right one.
_LIFT = 1e-13
_BLOCK = 2000


@dataclass(frozen=True)
class Convolution:
    """μ_δ for one target and one δ > 0."""

    target: Target
    delta: float

    def position(self, w: Array) -> Array:
        """x(w) = w + δ² G0(w)."""
        return w + self.delta**2 * self.target.stieltjes(w)[0]

    def subordinate(self, x: Array) -> Array:
        """The w in the upper half plane with x(w) = x, for a 1-d array with Im x ≥ 0."""
        if len(x) > _BLOCK:
            return np.concatenate([self.subordinate(part) for part in np.array_split(x, 2)])
        x = x.real + 1j * np.maximum(x.imag, _LIFT * self.delta)
        w, stuck = self._newton(x, x + 1j * self.delta, 16)
        if stuck.size:
            # Far above the axis w ≈ x. Come down from there in steps that Newton can follow.
            goal, height = x[stuck], 2 * self.delta
            path = goal + 1j * height
            while height > _LIFT * self.delta:
                path = self._newton(goal + 1j * height, path, 4)[0]
                height /= 4
            w[stuck], stuck = self._newton(goal, path, 60)
            if stuck.size:
                raise ConvergenceError(f"free convolution failed at x = {goal[stuck[0]].real:g}")
        return w

    def _newton(self, x: Array, w: Array, steps: int) -> tuple[Array, Array]:
        """Newton's method kept above the axis. Returns w and the indices not yet converged."""
        w, active = w.copy(), np.arange(len(x))
        for _ in range(steps):
            here, goal = w[active], x[active]
            G, slope = self.target.stieltjes(here)
            miss = here + self.delta**2 * G - goal
            slope = 1 + self.delta**2 * slope
            moved = here - miss / slope
            w[active] = moved.real + 1j * np.maximum(np.abs(moved.imag), goal.imag)
            allowed = 1e-11 * self.delta + 1e-15 * np.abs(goal) * (1 + np.abs(slope))
            active = active[~((np.abs(miss) <= allowed) & (moved.imag > 0))]
            if not active.size:
                break
        return w, active

    def pdf(self, x: Array) -> Array:
        G = self.target.stieltjes(self.subordinate(x))[0]
        return np.where(inside(x, self.support), -G.imag / np.pi, 0.0)

    def cdf(self, x: Array) -> Array:
        """1 − Im[∫ log(w − s) μ0(ds) + δ² G²/2]/π: the bracket is a primitive of G(x)."""
        w = self.subordinate(x)
        primitive = self.target.potential(w) + (self.delta * self.target.stieltjes(w)[0]) ** 2 / 2
        return np.clip(1 - primitive.imag / np.pi, 0, 1)

    def _crowding(self, u: Array) -> Array:
        """δ² ∫ μ0(ds)/(u − s)² for real u off supp μ0. x(u) is off supp μ_δ where this is ≤ 1."""
        return -(self.delta**2) * self.target.stieltjes(u + 0j)[1].real

    def _outer_edge(self, end: float, side: int) -> float:
        """The u beyond the `end` of supp μ0, on that `side`, where the crowding falls to 1."""

        def excess(log_distance: float) -> float:
            return float(np.log(self._crowding(np.array(end + side * np.exp(log_distance)))))

        near = np.log(max(4e-15 * abs(end), 1e-30 * self.delta))
        far = np.log(1.01 * self.delta)
        if far <= near or excess(near) <= 0:
            return float(end + side * np.exp(near))
        return float(end + side * np.exp(brentq(excess, near, far, xtol=1e-8)))

    @cached_property
    def top_preimage(self) -> float:
        return self._outer_edge(self.target.support[-1, 1], 1)

    @cached_property
    def top(self) -> float:
        """The top edge of μ_δ."""
        return float(self.position(np.array(self.top_preimage + 0j)).real)

    @cached_property
    def support(self) -> Array:
        """The pieces of μ_δ in ascending order, a row (low, high) each."""
        pieces = self.target.support
        low, high = pieces[:-1, 1], pieces[1:, 0]
        wide = high - low > 1e-9 * high
        low, high = low[wide], high[wide]
        # The crowding is convex in each gap of μ0: the gap survives if its minimum is under 1.
        probe = 1e-6 * (high - low)
        middle = _bisect(
            lambda u: self._crowding(u + probe) > self._crowding(u - probe), low, high, 16
        )
        survives = self._crowding(middle) < 1
        low, middle, high = low[survives], middle[survives], high[survives]
        ends = _bisect(lambda u: self._crowding(u) < 1, low, middle, 36)
        starts = _bisect(lambda u: self._crowding(u) > 1, middle, high, 36)
        u = np.column_stack(
            [
                np.append(self._outer_edge(pieces[0, 0], -1), starts),
                np.append(ends, self.top_preimage),
            ]
        )
        return self.position(u + 0j).real

    def cubed_density(self) -> float:
        """∫ μ_δ(x)³ dx. On each piece x = centre − radius·cos θ absorbs the square-root edges."""
        total = 0.0
        for low, high in self.support:
            radius = (high - low) / 2
            nodes, weights = roots_legendre(200 if radius > self.delta / 2 else 24)
            theta = np.pi * (nodes + 1) / 2
            density = self.pdf(low + radius * (1 - np.cos(theta)))
            total += np.pi / 2 * radius * weights @ (np.sin(theta) * density**3)
        return float(total)


def inside(x: Array, pieces: Array) -> Array:
    """Whether each x lies in one of the ascending intervals `pieces`."""
    return np.searchsorted(pieces.ravel(), x) % 2 == 1


def _bisect(passed: Callable[[Array], Array], low: Array, high: Array, steps: int) -> Array:
    """Where `passed` turns from false to true, in every interval at once."""
    for _ in range(steps if low.size else 0):
        middle = (low + high) / 2
        beyond = passed(middle)
        low, high = np.where(beyond, low, middle), np.where(beyond, middle, high)
    return (low + high) / 2
