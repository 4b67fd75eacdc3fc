"""The proximal problem h* = argmin ‖h − z‖²/(2Σ) + ℓ(h), for many samples at once.

The unknown is the shift h − z, which keeps its relative accuracy however small Σ is. Unless ℓ is
convex there can be several local minima.
"""

from dataclasses import dataclass

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.compiled import compiled
from hdattention.theory.channel import kernels
from hdattention.theory.channel.readout import Readout, squared_norm

_DISTINCT = 1e-3  # two minima closer than this, in logits, are the same one
_ROUGH, _NEAR = 1e-2, 0.05  # the tolerance of a first look, and the logits that it can be off by
_NOBODY = np.empty(0, int)


@dataclass
class Minima:
    """The lowest minimum of each sample, and the runner-up where there is one (`contested`)."""

    shift: Array
    cost: Array  # ‖shift‖²/2 + Σ ℓ
    contested: Array
    rival_shift: Array
    rival_cost: Array
    work: int  # Newton steps taken, summed over samples


def search(readout: Readout, z: Array, exact: Array, labels: Array, sigma: float) -> Minima:
    """Descend from `exact`, the h that fits the labels, and from z; then from their mixtures."""
    first = _alone(*readout.descend(z, labels, sigma, exact - z))
    if readout.convex:
        return first
    # Most second descents head for the same minimum. Only the others need finishing.
    second, _, work = readout.descend(z, labels, sigma, np.zeros(z.shape), _ROUGH)
    index = np.flatnonzero(squared_norm(first.shift - second) > (_NEAR / readout.beta) ** 2)
    first.work += work
    rival = second.take(index, axis=1)
    mixed = readout.crossings(first.shift.take(index, axis=1), rival)
    return _challenge(readout, z, labels, sigma, first, index, [rival, *mixed])


def follow(readout: Readout, z: Array, labels: Array, sigma: float, known: Minima) -> Minima:
    """Move `known` minima to a nearby z and Σ, at a fraction of the cost of a search."""
    moved = _alone(*readout.descend(z, labels, sigma, known.shift))
    return _challenge(readout, z, labels, sigma, moved, known.contested, [known.rival_shift])


def response(readout: Readout, h: Array, labels: Array, sigma: float) -> tuple[Array, Array]:
    """Tr ∂g/∂z and ‖∂g/∂z‖²_F for each sample, where ∂g/∂z = −(𝟙 + Σ∇²ℓ)⁻¹ ∇²ℓ at h = h*."""
    traces, norms = [], []
    size = max(Readout.entries // readout.size**2, readout.block)
    for block in (slice(first, first + size) for first in range(0, h.shape[1], size)):
        here, own = h[:, block].copy(), labels[:, block].copy()
        jacobian = readout.derivatives(here, own, here.shape[1])[2]
        factored = jacobian.copy()
        kernels.factor(factored, float(sigma))
        for column in jacobian:
            kernels.substitute(factored, column)
        traces.append(-np.trace(jacobian))
        norms.append(np.einsum("ijn,ijn->n", jacobian, jacobian))
    return np.concatenate(traces), np.concatenate(norms)


def _alone(shift: Array, cost: Array, work: int) -> Minima:
    return Minima(shift, cost, _NOBODY, shift[:, :0], cost[:0], work)


def _challenge(
    readout: Readout,
    z: Array,
    labels: Array,
    sigma: float,
    found: Minima,
    index: Array,
    starts: list[Array],
) -> Minima:
    """For the samples in `index`, set `found` against the minima below each of `starts`."""
    if not index.size:
        return found
    owner = np.concatenate([index] * len(starts))
    shift, cost, work = readout.descend(
        z.take(owner, axis=1), labels.take(owner, axis=1), sigma, np.concatenate(starts, axis=1)
    )
    rival = _rank(found.shift, found.cost, index, shift, cost, (_DISTINCT / readout.beta) ** 2)
    index, rival = index[rival >= 0], rival[rival >= 0]
    rivals = shift.take(rival, axis=1), cost[rival]
    return Minima(found.shift, found.cost, index, *rivals, found.work + work)


@compiled
def _rank(
    best: Array, least: Array, index: Array, shift: Array, cost: Array, apart: float
) -> Array:
    """Swap each sample's lowest minimum into `best`. Returns the column of its runner-up, or −1."""
    rival = np.empty(len(index), np.int64)
    for j, n in enumerate(index):
        rival[j] = -1
        for other in range(j, len(cost), len(index)):
            if cost[other] < least[n]:
                least[n], cost[other] = cost[other], least[n]
                for i in range(len(best)):
                    best[i, n], shift[i, other] = shift[i, other], best[i, n]
        for other in range(j, len(cost), len(index)):
            gap = 0.0
            for i in range(len(best)):
                gap += (best[i, n] - shift[i, other]) ** 2
            if gap > apart and (rival[j] < 0 or cost[other] < cost[rival[j]]):
                rival[j] = other
    return rival
