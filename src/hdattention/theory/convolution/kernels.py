"""Subordination and the contour integrals, compiled.

A `Law` stands for μ0: κ0 and the ends of its bulk if it is Marchenko–Pastur, or else 0 and the
positions and weights of its atoms. G0 is its Stieltjes transform, and
x(w) = w + δ² G0(w).
"""

import math

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.compiled import compiled, inlined

Law = tuple[float, Array, Array]

# Real x is lifted by this fraction of δ. Above the axis the equation has one root with Im w > 0,
# so a root that is found is the right one.
_LIFT = 1e-13
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(14)


@inlined
def _inverse(z: complex) -> complex:
    return z.conjugate() * (1 / (z.real**2 + z.imag**2))


@inlined
def _root(z: complex) -> complex:
    """The principal square root for Im z ≥ 0, whatever the sign of a zero."""
    large = math.sqrt((math.sqrt(z.real**2 + z.imag**2) + abs(z.real)) / 2)
    small = abs(z.imag) / (2 * large)
    return complex(large, small) if z.real >= 0 else complex(small, large)


@compiled
def stieltjes(law: Law, w: complex) -> tuple[complex, complex]:
    """G0(w) = ∫ μ0(ds)/(w − s) and its derivative, for Im w ≥ 0."""
    kappa0, positions, weights = law
    if kappa0 > 0:
        r = math.sqrt(kappa0)
        root = _root(w - positions[0]) * _root(w - positions[1])
        plus, minus = w + (1 / r - r) + root, w + (1 / r - r) - root
        # plus · minus = 4w/r: dividing by the larger keeps the digits near the atom at zero.
        stable = plus.real**2 + plus.imag**2 >= minus.real**2 + minus.imag**2
        G = 2 * _inverse(plus) if stable else r / 2 * minus * _inverse(w)
        return G, -G * (1 - G * (1 / r)) * _inverse(root)
    real = imag = square = cross = 0.0
    for i in range(len(positions)):
        gap = w.real - positions[i]
        scale = 1 / (gap * gap + w.imag * w.imag)
        a, b = gap * scale, -w.imag * scale
        real += weights[i] * a
        imag += weights[i] * b
        square += weights[i] * (a * a - b * b)
        cross += weights[i] * a * b
    return complex(real, imag), complex(-square, -2 * cross)


@inlined
def _newton(law: Law, delta: float, x: complex, w: complex, steps: int) -> tuple[complex, bool]:
    """Newton's method for x(w) = x, kept above the axis, and whether it converged."""
    for _ in range(steps):
        G, slope = stieltjes(law, w)
        miss, slope = w - x + delta**2 * G, 1 + delta**2 * slope
        moved = w - miss * _inverse(slope)
        w = complex(moved.real, max(abs(moved.imag), x.imag))
        if abs(miss) <= 1e-11 * delta + 1e-15 * abs(x) * (1 + abs(slope)) and moved.imag > 0:
            return w, True
    return w, False


@compiled
def subordinate(law: Law, delta: float, x: complex) -> complex:
    """The w in the upper half plane with x(w) = x, for Im x ≥ 0; NaN if it is not found."""
    x = complex(x.real, max(x.imag, _LIFT * delta))
    w, found = _newton(law, delta, x, x + 1j * delta, 16)
    if not found:
        # Far above the axis w ≈ x. Come down from there in steps that Newton can follow.
        height = 2 * delta
        w = x + 1j * height
        while height > _LIFT * delta:
            w = _newton(law, delta, x + 1j * height, w, 4)[0]
            height /= 4
        w, found = _newton(law, delta, x, w, 60)
    return w if found else complex(np.nan, np.nan)


@compiled
def transform(law: Law, delta: float, x: Array) -> tuple[Array, Array]:
    """w and G = G0(w) at each complex x."""
    w, G = np.empty_like(x), np.empty_like(x)
    for i in range(len(x)):
        w[i] = subordinate(law, delta, x[i])
        G[i] = stieltjes(law, w[i])[0]
    return w, G


@compiled
def share_below(law: Law, delta: float, x: float) -> float:
    """F(x) = 1 − Im[∫ log(w − s) μ0(ds) + δ² G²/2]/π: the bracket is a primitive of G(x)."""
    kappa0, positions, weights = law
    w = subordinate(law, delta, complex(x))
    G = stieltjes(law, w)[0]
    angle = delta**2 * G.real * G.imag
    if kappa0 > 0:
        angle += (w * G).imag - math.atan2(G.imag, G.real)
        angle += kappa0 * math.atan2(-G.imag, math.sqrt(kappa0) - G.real)
    for i in range(len(weights)):
        angle += weights[i] * math.atan2(w.imag, w.real - positions[i])
    return 1 - angle / math.pi


@inlined
def _crowding(law: Law, delta: float, u: float) -> float:
    """log δ² ∫ μ0(ds)/(u − s)², for real u off supp μ0. Where it is ≤ 0, x(u) is off supp μ_δ."""
    return math.log(-(delta**2) * stieltjes(law, complex(u))[1].real)


@compiled
def edge(law: Law, delta: float, end: float, reach: float) -> tuple[float, float]:
    """The edge of μ_δ that grows from an `end` of supp μ0, as u and x(u). u is within `reach`."""
    side = math.copysign(1.0, reach)
    near, far = math.log(max(4e-15 * abs(end), 1e-30 * delta)), math.log(abs(reach))
    high, low = (
        _crowding(law, delta, end + side * math.exp(near)),
        _crowding(law, delta, end + reach),
    )
    middle, last = near, 0.0
    for _ in range(100 if far > near and high > 0 > low else 0):
        middle = near + (far - near) * high / (high - low)  # false position, Illinois' way
        value = _crowding(law, delta, end + side * math.exp(middle))
        if abs(value) < 1e-9 or far - near < 1e-8:
            break
        damping = 0.5 if value * last > 0 else 1.0
        if value > 0:
            near, high, low = middle, value, damping * low
        else:
            far, low, high = middle, value, damping * high
        last = value
    u = end + side * math.exp(middle)
    return u, u + delta**2 * stieltjes(law, complex(u))[0].real


@compiled
def opening(law: Law, delta: float, low: float, high: float) -> float:
    """A u that shows that this gap of μ0 survives in μ_δ, or NaN. The crowding is convex there."""
    for _ in range(30):
        first, second = low + (high - low) * 0.45, low + (high - low) * 0.55
        left, right = _crowding(law, delta, first), _crowding(law, delta, second)
        if min(left, right) < 0:
            return first if left < right else second
        low, high = (low, second) if left < right else (first, high)
    return np.nan


@compiled
def panels(length: float, finest: float) -> int:
    """How many panels, each a third of the last, take `length` down to `finest`."""
    return 1 + int(min(max(np.ceil(math.log(length / max(finest, 1e-300)) / math.log(3)), 0), 30))


@compiled
def contour(
    law: Law, delta: float, epsilon: float, start: float, clearance: float, end: complex
) -> tuple[float, float, float, float, Array, Array]:
    """⟨G⟩, ⟨yG⟩, ⟨y²G⟩ and ⟨yG²⟩ with y = ε − x, along a path in w: up, across and down.

    Also nodes and weights with ⟨y f(w)⟩ = Im Σ weights · f(nodes). `clearance` is the distance
    from `start` to the nearest singularity of G0.
    """
    height = abs(end - start)
    origins = (complex(start), complex(start, height), end)
    spans = (1j * height, end - start, 1j * height)
    counts = (panels(height, clearance), np.int64(1), panels(height, max(end.imag, 1e-4 * delta)))
    nodes = np.empty(len(_NODES) * (counts[0] + 1 + counts[2]), np.complex128)
    weights = np.empty_like(nodes)
    G_sum = yG = yyG = yGG = 0.0
    filled = 0
    for leg in range(3 if height > 0 else 0):
        outer = 1.0
        for panel in range(counts[leg]):
            inner = outer / 3 if panel + 1 < counts[leg] else 0.0
            half = spans[leg] * ((outer - inner) / 2)
            for i in range(len(_NODES)):
                w = origins[leg] + spans[leg] * inner + half * (_NODES[i] + 1)
                G, slope = stieltjes(law, w)
                y = epsilon - w - delta**2 * G
                dx = (
                    (1 + delta**2 * slope)
                    * half
                    * (_WEIGHTS[i] / math.pi * (1 if leg == 2 else -1))
                )
                nodes[filled], weights[filled] = w, y * dx
                filled += 1
                G_sum += (G * dx).imag
                yG += (y * G * dx).imag
                yyG += (y * y * G * dx).imag
                yGG += (y * G * G * dx).imag
            outer = inner
    return G_sum, yG, yyG, yGG, nodes[:filled], weights[:filled]


@compiled
def pairs_across(x: Array, above: Array, y: Array, below: Array) -> float:
    """2 ∬ (x/(x − y))² dμ dμ over x > 0 > y, from nodes and weights G dx on paths out from 0."""
    total = 0j
    for i in range(len(x)):
        inner = 0j
        # A path and its mirror image close a loop. Run outwards, the one below turns the other way.
        for j in range(len(y)):
            first, second = _inverse(x[i] - y[j]), _inverse(x[i] - y[j].conjugate())
            inner += below[j] * first * first - below[j].conjugate() * second * second
        total += above[i] * x[i] * x[i] * inner
    return total.real / math.pi**2
