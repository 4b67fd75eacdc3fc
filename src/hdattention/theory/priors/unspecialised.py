"""The other solution for several heads: they differ, but each treats all the targets alike."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hdattention.support.arrays import Array
from hdattention.theory import caveats
from hdattention.theory.priors.heads import Heads, HeadsMap

_LEAD = 0.05  # the size of the lead that probes stability
_LEVEL = 2


@dataclass(eq=False)
class UnspecialisedMap(HeadsMap):
    @cached_property
    def growth(self) -> float:
        """The factor by which one iteration multiplies a small lead of each head on one target."""
        if not self.rank:
            return 0.0
        free = Heads(self.prior.problem)
        x, channel = free.unknowns(self), free.channel((_LEVEL, False))
        lead = free.assignment - self.prior.assignment
        step = free.packed(0 * lead, 0 * lead, _LEAD * lead)
        up, down = (
            free.change(near, channel.conjugates(free.problem.alpha, near.scores, near.sigma))[0]
            for near in (free.learned(x + step), free.learned(x - step))
        )
        return float(1 + (up - down) @ step / (2 * step @ step))

    def results(self) -> dict[str, Any]:
        return super().results() | {"growth": self.growth}

    def caveats(self) -> list[caveats.Caveat]:
        return super().caveats() + caveats.growing_lead(self.growth)


class Unspecialised(Heads):
    mapped = UnspecialisedMap

    @cached_property
    def assignment(self) -> Array:
        return np.full((self.problem.heads,) * 2, 1 / self.problem.heads)
