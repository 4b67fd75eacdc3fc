"""Subordination: the w that belongs to each x, and from it the CDF and the edges of μ_δ.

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
_PRECISION, _ROUNDING = 1e-11, 1e-15  # of x(w): relative to δ, and to the size of its terms
# Newton steps: from the first guess, at each height on the way down, and at the end of that.
_QUICK_STEPS, _STEPS_PER_HEIGHT, _LAST_STEPS = 16, 4, 60
# The search for an edge is in log |u − end|. It starts a few roundings from the end, or at a tiny
# fraction of δ if the end is 0, and stops when the crowding or the bracket is this small.
_NEAREST, _NEAREST_TO_ZERO = 4e-15, 1e-30
_CROWDING_PRECISION, _BRACKET_PRECISION, _EDGE_STEPS = 1e-9, 1e-8, 100
_GAP_STEPS = 30  # each keeps 55% of a gap, which leaves 1e-8 of it


@inlined
def inverse(z: complex) -> complex:
    """1/z, without the guards against overflow that make a complex division slow."""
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
        G = 2 * inverse(plus) if stable else r / 2 * minus * inverse(w)
        return G, -G * (1 - G * (1 / r)) * inverse(root)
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
        moved = w - miss * inverse(slope)
        w = complex(moved.real, max(abs(moved.imag), x.imag))
        allowed = _PRECISION * delta + _ROUNDING * abs(x) * (1 + abs(slope))
        if abs(miss) <= allowed and moved.imag > 0:
            return w, True
    return w, False


@compiled
def subordinate(law: Law, delta: float, x: complex) -> complex:
    """The w in the upper half plane with x(w) = x, for Im x ≥ 0; NaN if it is not found."""
    x = complex(x.real, max(x.imag, _LIFT * delta))
    w, found = _newton(law, delta, x, x + 1j * delta, _QUICK_STEPS)
    if not found:
        # Far above the axis w ≈ x. Come down from there in steps that Newton can follow.
        height = 2 * delta
        w = x + 1j * height
        while height > _LIFT * delta:
            w = _newton(law, delta, x + 1j * height, w, _STEPS_PER_HEIGHT)[0]
            height /= 4
        w, found = _newton(law, delta, x, w, _LAST_STEPS)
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
    near = math.log(max(_NEAREST * abs(end), _NEAREST_TO_ZERO * delta))
    far = math.log(abs(reach))
    high = _crowding(law, delta, end + side * math.exp(near))
    low = _crowding(law, delta, end + reach)
    bracketed = far > near and high > 0 > low  # if not, the edge is within rounding of the end
    middle, last = near, 0.0
    for _ in range(_EDGE_STEPS if bracketed else 0):
        middle = near + (far - near) * high / (high - low)  # false position, Illinois' way
        value = _crowding(law, delta, end + side * math.exp(middle))
        if abs(value) < _CROWDING_PRECISION or far - near < _BRACKET_PRECISION:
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
    for _ in range(_GAP_STEPS):
        first, second = low + (high - low) * 0.45, low + (high - low) * 0.55
        left, right = _crowding(law, delta, first), _crowding(law, delta, second)
        if min(left, right) < 0:
            return first if left < right else second
        low, high = (low, second) if left < right else (first, high)
    return np.nan
