"""The root and the minimum of a function of one number.

SciPy has both, but the paper's equations must also be solved where there is only NumPy.
"""

import math
from collections.abc import Callable

from hdattention.support.errors import ConvergenceError

Function = Callable[[float], float]

TINY = 1e-300  # stands in for 0 under a division or a logarithm
_ROUNDING = 2.0**-52
_MAX_STEPS = 500
_GOLDEN = (3 - math.sqrt(5)) / 2  # the share of an interval that a golden-section step takes


def root(f: Function, a: float, b: float, precision: float) -> float:
    """A root of f, which must change sign between a and b, by Chandrupatla's method.

    `a` is always the newest point, `b` the other end of the bracket, and `c` the last one dropped.
    """
    fa, fb = f(a), f(b)
    if fa == 0 or fb == 0:
        return a if fa == 0 else b
    if (fa > 0) == (fb > 0):
        raise ConvergenceError("a root was not where it should be")
    share = fa / (fa - fb)  # of the way from a to b
    for _ in range(_MAX_STEPS):
        best = a if abs(fa) < abs(fb) else b
        resolution = precision + 4 * _ROUNDING * abs(best)
        if fa == 0 or abs(b - a) <= resolution:
            return best
        least = resolution / abs(b - a) / 2
        x = a + min(max(share, least), 1 - least) * (b - a)
        fx = f(x)
        if (fx > 0) == (fa > 0):
            c, fc = a, fa
        else:
            c, fc, b, fb = b, fb, a, fa
        a, fa = x, fx
        # Take x as a parabola in f through the three points if that is monotonic. Else bisect.
        along, rise = (a - b) / (c - b), (fa - fb) / (fc - fb)
        share = 0.5
        if rise**2 < along and (1 - rise) ** 2 < 1 - along:
            share = fa / (fb - fa) * fc / (fb - fc)
            share += (c - a) / (b - a) * fa / (fc - fa) * fb / (fc - fb)
    raise ConvergenceError("a root was not found")


def minimum(f: Function, low: float, high: float, precision: float) -> tuple[float, float]:
    """The place and the value of a minimum of f between `low` and `high`, by Brent's method."""
    x = low + _GOLDEN * (high - low)
    return _narrow(f, low, high, [(f(x), x)], precision)


def minimum_near(f: Function, a: float, b: float, precision: float) -> tuple[float, float]:
    """The same for a minimum that is first bracketed, by walking downhill from a and b."""
    (fb, b), (fa, a) = sorted([(f(a), a), (f(b), b)])
    for _ in range(_MAX_STEPS):
        c = b + (b - a) * (1 - _GOLDEN) / _GOLDEN
        fc = f(c)
        if not fc < fb:
            seen = [(fb, b), *sorted([(fa, a), (fc, c)])]
            return _narrow(f, min(a, c), max(a, c), seen, precision * max(abs(a), abs(c)))
        a, fa, b, fb = b, fb, c, fc
    raise ConvergenceError("a minimum was not found")


def _narrow(
    f: Function, low: float, high: float, seen: list[tuple[float, float]], precision: float
) -> tuple[float, float]:
    """Shrink a bracket. `seen` has up to three pairs (f(x), x), the lowest first."""
    steps = [math.inf, math.inf]
    for _ in range(_MAX_STEPS):
        lowest, best = seen[0]
        if max(best - low, high - best) <= precision:
            break
        wider = high - best if high - best > best - low else low - best
        step = _to_vertex(seen)
        # A parabola is trusted only while its steps keep shrinking.
        if not (low < best + step < high and abs(step) < abs(steps[-2]) / 2):
            step = _GOLDEN * wider
        if abs(step) < precision / 2:
            step = math.copysign(precision / 2, wider)
        steps.append(step)
        x, value = best + step, f(best + step)
        wall = best if value < lowest else x  # the worse of the two becomes an end
        if (value < lowest) == (step > 0):
            low = wall
        else:
            high = wall
        seen = sorted([*seen, (value, x)], key=lambda pair: pair[0])[:3]
    return seen[0][1], seen[0][0]


def _to_vertex(seen: list[tuple[float, float]]) -> float:
    """The step from the first of three points to the vertex of their parabola, or NaN."""
    if len(seen) < 3:
        return math.nan
    (fa, a), (fb, b), (fc, c) = seen
    r, s = (a - b) * (fa - fc), (a - c) * (fa - fb)
    return ((a - c) * s - (a - b) * r) / (2 * (r - s)) if r != s else math.nan
