"""What `solve` returns."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.support.caveats import Caveat, columns

Row = dict[str, Any]  # a line of a table: names, and numbers, text or arrays

# The columns of a solution's row, in three groups.
_OF_ANY = (
    *("test_error", "train_loss", "mse", "m", "q", "sigma", "eta", "delta", "epsilon", "rank"),
    *("weight_error", "excess_error", "residual", "replicon", "jump_share", "quadrature_error"),
    *("caveats", "cut", "sampling_error"),
)
_OF_SEVERAL_HEADS = ("own_overlap", "cross_overlap", "curvature", "growth")
_OF_ROTARY = ("frequency_overlaps",)


@dataclass(frozen=True)
class Internals:
    """What `learned_spectrum` and `decompose` need, beyond a solution's own numbers.

    Attributes:
        rule: for an exact prior, the name of the nodes that were used.
        atoms: the positions and weights of the law that δZ is added to, if that is not μ0.
        strong: the strengths s̃_k that the student sees in the modes that are kept apart.
        sample: for the sampled prior, the eigenvalues or singular values of each head's Ŝ.
    """

    rule: Array | None = None
    atoms: Array | None = None
    strong: Array | None = None
    sample: Array | None = None


@dataclass(frozen=True, kw_only=True)
class Solution:
    """The minimiser Ŝ = η·ReLU(S0 + δZ − ε) in the limit of large d.

    A field that does not apply is None: the sampled prior has no η, δ or ε. If the tokens have a
    covariance C, then S stands for C^½ S C^½ throughout, and with rotary positions for S_0.

    With several heads, `m` is (heads, target_heads) and `q` is (heads, heads), matched as in a
    `Run`: head h learns target h, and heads or targets left over are shared evenly. `mse`, `sigma`
    and `rank` are means over heads.

    Attributes:
        problem: the problem that was solved.
        modes: how many of the target's strongest modes were kept apart. 0 is the paper's theory.
        test_error: the mean loss on fresh samples with fresh label noise.
        train_loss: the objective at its minimum, over d².
        mse: ‖Ŝ − S0‖²/d.
        m: Tr(Ŝᵀ S0)/d.
        q: ‖Ŝ‖²/d.
        sigma: Σ, the response of a sample's scores (if untied, of their symmetric part). None
            where it is infinite, in an exact fit.
        eta: η, the scale of Ŝ. For the direct model Ŝ = η·(S0 + δZ).
        delta: δ, the strength of the noise that finite data leave.
        epsilon: ε, the threshold on eigenvalues; under a covariance, its mean over directions.
            None for the direct model.
        rank: the rank of Ŝ over d.
        weight_error: E_w = ‖Ŝ/η − S0‖²/d.
        excess_error: the test error less that of the best multiple of S0.
        residual: the largest relative change of the unknowns under one undamped iteration.
        replicon: the fixed point is stable if this is below 1. None after perfect recovery, and
            for narrow students and the sampled prior.
        jump_share: the part of Σ̂ owed to samples that jump from their label's minimum to another.
        quadrature_error: the estimated largest relative error in m, q, Σ, the test error and the
            train loss: that of the nodes, plus `sampling_error`.
        caveats: plain sentences, none where the theory applies. Each has a `kind`.
        cut: eigenvalues of S0 + δZ below this are dropped. It is ε, or more if the student is
            narrow, whose spectrum then has the gap η·(cut − ε).
        sampling_error: the relative error that random matrices leave in the same numbers, or 0.
            For the sampled prior it is twice the standard error over its draws and 1.5 over
            their side, added in squares.
        own_overlap: with several heads, the mean of `m` over the matched pairs; otherwise None.
        cross_overlap: its mean over all other pairs.
        curvature: with several heads, the least eigenvalue of the matrix Σ̂ over its largest.
        growth: for `specialised=False`, the factor by which one iteration multiplies a small
            difference between own and cross overlap. The solution is unstable from 1 on.
        frequency_overlaps: with rotary positions, how much is learned of each of the target's
            pairs of columns, from 0 to about 1, fastest first. The frequency of entry i of N is
            base^(−i/N).
    """

    problem: Problem
    modes: int
    test_error: float
    train_loss: float
    mse: float
    m: float | Array
    q: float | Array
    sigma: float | None
    eta: float | None = None
    delta: float | None = None
    epsilon: float | None = None
    rank: float
    weight_error: float | None = None
    excess_error: float
    residual: float
    replicon: float | None
    jump_share: float
    quadrature_error: float
    caveats: tuple[Caveat, ...]
    cut: float | None = None
    sampling_error: float
    own_overlap: float | None = None
    cross_overlap: float | None = None
    curvature: float | None = None
    growth: float | None = None
    frequency_overlaps: Array | None = field(default=None, compare=False)
    internals: Internals = field(repr=False, compare=False)

    def row(self) -> Row:
        """The results as plain values. The caveats are one string, and their kinds another."""
        return {name: getattr(self, name) for name in _fields(self.problem)} | columns(self.caveats)

    def record(self) -> Row:
        """A row from which `restore` makes it again. Tables hide the names that start with _."""
        record = self.row()
        record["_caveats"] = [[caveat, caveat.kind] for caveat in self.caveats]
        for name, array in vars(self.internals).items():
            record[f"_{name}"] = array
        return record

    @classmethod
    def restore(cls, problem: Problem, modes: int, record: Row) -> "Solution":
        results = {name: record[name] for name in _fields(problem)}
        results["caveats"] = tuple(Caveat(text, kind) for text, kind in record["_caveats"])
        arrays = {item.name: record[f"_{item.name}"] for item in dataclasses.fields(Internals)}
        return cls(problem=problem, modes=modes, internals=Internals(**arrays), **results)


def result_names(problem: Problem) -> tuple[str, ...]:
    """The names in the `row` of its solution."""
    return (*_fields(problem), "caveat_kinds")


def _fields(problem: Problem) -> tuple[str, ...]:
    names: tuple[str, ...] = _OF_ANY
    if problem.several_heads:
        names += _OF_SEVERAL_HEADS
    if problem.rotary:
        names += _OF_ROTARY
    return names
