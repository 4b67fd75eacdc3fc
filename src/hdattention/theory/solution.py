"""What `solve` returns."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from hdattention.model.problem import Problem
from hdattention.theory.nodes import Rule


@dataclass(frozen=True)
class Solution:
    """The minimiser Ŝ = η·ReLU(S0 + δZ − ε) in the limit of large d.

    A field that does not apply is None.

    Attributes:
        problem: the problem that was solved.
        test_error: the mean loss on fresh samples with fresh label noise.
        train_loss: the objective at its minimum, over d².
        mse: ‖Ŝ − S0‖²/d.
        m: Tr(Ŝ S0)/d.
        q: Tr Ŝ²/d.
        sigma: Σ, the response of a sample's scores. None where it is infinite, in an exact fit.
        eta: η, the scale of Ŝ. For the direct model Ŝ = η·(S0 + δZ).
        delta: δ, the strength of the noise that finite data leave.
        epsilon: ε, the threshold on eigenvalues. None for the direct model.
        rank: the rank of Ŝ over d.
        weight_error: E_w = ‖Ŝ/η − S0‖²/d.
        excess_error: the test error less that of the best multiple of S0.
        residual: the largest relative change of δ, m̂ and η under one undamped iteration.
        replicon: the fixed point is stable if this is below 1. None after perfect recovery.
        jump_share: the part of Σ̂ owed to jumps between minima; above 1% it is a caveat.
        quadrature_error: the estimated largest relative error that the nodes leave in m, q, Σ,
            the test error and the train loss.
        caveats: plain sentences, empty where the theory applies.
    """

    problem: Problem
    test_error: float
    train_loss: float
    mse: float
    m: float
    q: float
    sigma: float | None
    eta: float
    delta: float
    epsilon: float | None
    rank: float
    weight_error: float
    excess_error: float
    residual: float
    replicon: float | None
    jump_share: float
    quadrature_error: float
    caveats: tuple[str, ...]
    # The decomposition takes small differences, so it needs the very nodes that were used.
    _rule: Rule = field(repr=False, compare=False)

    def row(self) -> dict[str, Any]:
        """The results as plain values, with the caveats as one string."""
        return {name: getattr(self, name) for name in RESULTS} | {"caveats": " ".join(self.caveats)}


RESULTS = tuple(item.name for item in dataclasses.fields(Solution))[1:-1]
