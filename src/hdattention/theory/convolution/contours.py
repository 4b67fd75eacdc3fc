"""The sums along a contour that `integrals.py` is made of."""

import math
from typing import NamedTuple

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.compiled import compiled
from hdattention.theory.convolution.subordination import Law, inverse, stieltjes

# A leg of a path is cut into panels, each a third of the last, towards an end that is close to a
# singularity. With this many Gauss nodes in each, the integrals have about ten digits.
SHRINK, _MOST_PANELS = 3.0, 31
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(14)
_FINEST = 1e-4  # of δ: the least panel at the cut, where the integrands vanish anyway


class Contour(NamedTuple):
    """⟨G⟩, ⟨yG⟩, ⟨y²G⟩ and ⟨yG²⟩, where y = ε − x and ⟨f⟩ = −Im ∫ f dx/π.

    For any other f, ⟨y f(w)⟩ = Im Σ weights · f(nodes).
    """

    G: float
    yG: float
    yyG: float
    yGG: float
    nodes: Array
    weights: Array


@compiled
def panels(length: float, finest: float) -> int:
    """How many panels take `length` down to `finest`."""
    count = 1
    while length > finest and count < _MOST_PANELS:
        length, count = length / SHRINK, count + 1
    return count


@compiled
def contour(
    law: Law, delta: float, epsilon: float, start: float, clearance: float, end: complex
) -> Contour:
    """The integrals along a path in w from the real point `start`: up, across, and down to `end`.

    `clearance` is the distance from `start` to the nearest singularity of G0.
    """
    height = abs(end - start)
    # Each leg runs out from the end that needs the fine panels, so the last runs backwards.
    origins = (complex(start), complex(start, height), end)
    spans = (1j * height, end - start, 1j * height)
    directions = (1.0, 1.0, -1.0)
    counts = (panels(height, clearance), 1, panels(height, max(end.imag, _FINEST * delta)))
    nodes = np.empty(len(_NODES) * (counts[0] + counts[1] + counts[2]), np.complex128)
    weights = np.empty_like(nodes)
    sum_G = sum_yG = sum_yyG = sum_yGG = 0.0
    filled = 0
    for leg in range(len(origins) if height > 0 else 0):
        outer = 1.0
        for panel in range(counts[leg]):
            inner = outer / SHRINK if panel + 1 < counts[leg] else 0.0
            half = spans[leg] * ((outer - inner) / 2)
            for i in range(len(_NODES)):
                w = origins[leg] + spans[leg] * inner + half * (_NODES[i] + 1)
                G, slope = stieltjes(law, w)
                y = epsilon - w - delta**2 * G
                dx = (1 + delta**2 * slope) * half * (_WEIGHTS[i] * directions[leg] / -math.pi)
                nodes[filled], weights[filled] = w, y * dx
                filled += 1
                sum_G += (G * dx).imag
                sum_yG += (y * G * dx).imag
                sum_yyG += (y * y * G * dx).imag
                sum_yGG += (y * G * G * dx).imag
            outer = inner
    return Contour(sum_G, sum_yG, sum_yyG, sum_yGG, nodes[:filled], weights[:filled])


@compiled
def pairs_across(x: Array, above: Array, y: Array, below: Array) -> float:
    """2 ∬ (x/(x − y))² dμ dμ over x > 0 > y, from nodes and weights G dx on paths out from 0."""
    total = 0j
    for i in range(len(x)):
        inner = 0j
        # A path and its mirror image close a loop. Run outwards, the one below turns the other way.
        for j in range(len(y)):
            first, second = inverse(x[i] - y[j]), inverse(x[i] - y[j].conjugate())
            inner += below[j] * first * first - below[j].conjugate() * second * second
        total += above[i] * x[i] * x[i] * inner
    return total.real / math.pi**2
