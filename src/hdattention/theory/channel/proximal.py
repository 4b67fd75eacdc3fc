"""The proximal problem h* = argmin ‖h − z‖²/(2Σ) + ℓ(h), for many samples at once.

The unknown is the shift h − z, which keeps its relative accuracy however small Σ is. Unless ℓ is
convex there can be several local minima.
"""

from dataclasses import dataclass

import numpy as np

from hdattention.support.arrays import Array
from hdattention.theory.channel import newton
from hdattention.theory.channel.readout import Readout, squared_norm

_DISTINCT = 1e-3  # two minima closer than this, in logits, are the same one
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
    first = _compete(readout, z, labels, sigma, exact - z, _NOBODY, [])
    if readout.convex:
        return first
    second = _compete(readout, z, labels, sigma, np.zeros(z.shape), _NOBODY, [])
    index = np.flatnonzero(_apart(readout, first.shift - second.shift))
    rival = second.shift[:, index]
    mixed = readout.crossings(first.shift[:, index], rival) if index.size else []
    first.work += second.work
    return _judge(readout, z, labels, sigma, first, index, [rival, *mixed])


def follow(readout: Readout, z: Array, labels: Array, sigma: float, known: Minima) -> Minima:
    """Move `known` minima to a nearby z and Σ, at a fraction of the cost of a search."""
    return _compete(readout, z, labels, sigma, known.shift, known.contested, [known.rival_shift])


def response(readout: Readout, h: Array, labels: Array, sigma: float) -> tuple[Array, Array]:
    """Tr ∂g/∂z and ‖∂g/∂z‖²_F for each sample, where ∂g/∂z = −(𝟙 + Σ∇²ℓ)⁻¹ ∇²ℓ at h = h*."""
    traces, norms = [], []
    for block in newton.blocks(readout, h.shape[1]):
        here, own = h[:, block].copy(), labels[:, block].copy()
        jacobian = readout.derivatives(here, own, here.shape[1])[2]
        factored = jacobian.copy()
        newton.factor(factored, sigma)
        for column in jacobian:
            newton.substitute(factored, column)
        traces.append(-np.trace(jacobian))
        norms.append(np.einsum("ijn,ijn->n", jacobian, jacobian))
    return np.concatenate(traces), np.concatenate(norms)


def _compete(
    readout: Readout,
    z: Array,
    labels: Array,
    sigma: float,
    starts: Array,
    index: Array,
    others: list[Array],
) -> Minima:
    """Descend from `starts`, and for the samples in `index` also from each of `others`."""
    shift, cost, work = newton.descend(readout, z, labels, sigma, starts)
    found = Minima(shift, cost, _NOBODY, shift[:, :0], cost[:0], work)
    return _judge(readout, z, labels, sigma, found, index, others)


def _judge(
    readout: Readout,
    z: Array,
    labels: Array,
    sigma: float,
    found: Minima,
    index: Array,
    others: list[Array],
) -> Minima:
    """Set `found` against the minima below `others`, and keep each sample's best two."""
    if not index.size:
        return found
    owner, column = np.tile(index, len(others)), np.arange(len(index))
    shift, cost, work = newton.descend(
        readout, z.take(owner, axis=1), labels.take(owner, axis=1), sigma, np.hstack(others)
    )
    shift = np.hstack([found.shift[:, index], shift]).reshape(len(z), -1, len(index))
    cost = np.append(found.cost[index], cost).reshape(-1, len(index))
    winner = cost.argmin(axis=0)
    found.shift[:, index], found.cost[index] = shift[:, winner, column], cost[winner, column]
    gap = shift - found.shift[:, None, index]
    cost = np.where(_apart(readout, gap.reshape(len(z), -1)).reshape(cost.shape), cost, np.inf)
    contested = np.flatnonzero(np.isfinite(cost.min(axis=0)))
    rival = cost.argmin(axis=0)[contested], contested
    return Minima(
        found.shift, found.cost, index[contested], shift[:, *rival], cost[rival], found.work + work
    )


def _apart(readout: Readout, gap: Array) -> Array:
    return squared_norm(gap) > (_DISTINCT / readout.beta) ** 2
