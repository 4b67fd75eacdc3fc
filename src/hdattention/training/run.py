"""The result of one training run."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.training import evaluation
from hdattention.training.checks import check_samples, check_weights
from hdattention.training.options import Options

_ARRAYS = ("m", "q", "eigenvalues", "overlaps", "frequency_overlaps", "query_key", "target")
_HISTORY = "history_"  # in a table, the history's names start with this


@dataclass(frozen=True, eq=False)
class History:
    """A run at its recorded steps, the first and last included: one row for each.

    Attributes:
        time: for "gd" and "sgd", the time of `gradient_flow` at each step; otherwise None.
        sigma: for "amp", the response Σ; otherwise None.
        own_overlap: as in `Run`, with the heads matched as they are at the end.
    """

    step: Array
    train_loss: Array
    test_error: Array
    m: Array
    q: Array
    eigenvalues: Array
    overlaps: Array
    time: Array | None = None
    sigma: Array | None = None
    own_overlap: Array | None = None
    cross_overlap: Array | None = None
    frequency_overlaps: Array | None = None


@dataclass(frozen=True, eq=False)
class Run:
    """One trained student.

    If the tokens have a covariance C, then `m`, `q`, `mse`, `eigenvalues` and `overlaps` refer to
    C^½ S C^½ and C^½ S0 C^½. Under rotary positions they and `query_key` refer to the matrices at
    distance 0, such as S_0 = U Vᵀ/√(pd).

    With several heads in student or target, each array gains a first axis over heads, `m` is
    (heads, target_heads) and `q` is (heads, heads). The student's heads are matched one to one to
    the target's so that their overlaps are largest, and come in the order of their targets. Any
    left over come last, each compared with the target that it overlaps most. `mse` and `rank` are
    means over the student's heads.

    Attributes:
        n: the samples that training saw.
        test_error: the mean loss on fresh samples with fresh label noise.
        test_error_sem: the standard error of that estimate, for this student.
        train_loss: the objective, penalty included, over d². "sgd" estimates it on one batch.
        m: Tr(S S0)/d.
        q: ‖S‖²_F/d.
        mse: ‖S − S0‖²_F/d.
        rank: the share of the d directions that S uses. Once a run has converged its other
            `eigenvalues` are exactly zero; `query_key` keeps remnants, which fall with `tol`.
        certificate: max(0, −λ_min(B)) and ‖B S‖_F/‖S‖_F, where B = ∇_S(data loss)/(d λ̃) + 𝟙.
            Both vanish at a stationary point over S ⪰ 0, which need not be the global minimum.
            The untied model has those of its stacked factors [U; V]. The direct model has 0
            and the size of its gradient relative to that of the terms in it, as has any model
            with a `Penalty`. Under rotary positions there is no B, and the first number is 0.
            "sgd" has no training set to be stationary on, and both are NaN.
        converged: whether both numbers of the certificate are at most `tol`, or the student is
            narrow and at rest.
        status: why training stopped. "converged"; "narrow" (converged, but a wider student would do
            better); "finished" ("sgd" took all its steps); "max_steps"; "stalled"; or "diverged".
        started: "random" or "target": the start that this run came from. If `simulate` tried both,
            it is the one that ended at the lower `train_loss`, and every other attribute is that
            start's alone. For "amp" it is "zero".
        steps: the optimiser's steps.
        passes: evaluations of the loss and its gradient on the training set, or on a batch.
        eigenvalues: of S, largest first; its singular values for the untied model.
        overlaps: the squared overlap of the i-th eigenvector of S with the i-th of S0; of their
            left singular vectors for the untied model.
        query_key: S, (d, d).
        target: S0, (d, d).
        factors: (W,) for the tied model, (U, V) for the untied and () for the direct one.
        history: the recorded steps, if `record` was set.
        own_overlap: with several heads, the mean of `m` over the matched pairs; otherwise None.
        cross_overlap: its mean over all other pairs.
        frequency_overlaps: under rotary positions, how much of each pair of the target's columns
            is learned, fastest first: 0 for nothing, 1 for all. Otherwise None.
    """

    problem: Problem
    d: int
    n: int
    seed: int
    options: Options
    test_error: float
    test_error_sem: float
    train_loss: float
    m: float | Array
    q: float | Array
    mse: float
    rank: float
    certificate: tuple[float, float]
    converged: bool
    status: str
    started: str
    steps: int
    passes: int
    eigenvalues: Array = field(repr=False)
    overlaps: Array = field(repr=False)
    query_key: Array = field(repr=False)
    target: Array = field(repr=False)
    factors: tuple[Array, ...] = field(repr=False)
    history: History | None = field(repr=False)
    own_overlap: float | None = None
    cross_overlap: float | None = None
    frequency_overlaps: Array | None = field(default=None, repr=False)

    def evaluate(self, S: ArrayLike) -> float:
        """The test error of another d × d matrix, on the samples that gave `test_error`.

        Under rotary positions give its factors, in the form of `factors`.
        """
        weights = check_weights(self.problem, S, self.d)
        samples = evaluation.held_out(self.problem, self.d, self.seed)
        return samples.error(weights, self.problem.beta).mean

    def validation_error(self, samples: int) -> float:
        """The mean loss on that many further samples, apart from the training and test sets.

        Runs with the same target and seed share these samples, so it can choose among them.
        """
        n = check_samples("samples", samples, self.problem, self.d)
        own = np.array(self.factors) if self.problem.rotary else self.query_key
        weights = check_weights(self.problem, own, self.d)
        further = evaluation.PlainTestSet(self.problem, self.d, self.seed, "validation", n)
        return further.error(weights, self.problem.beta).mean

    def row(self) -> dict[str, Any]:
        """The scalars. The certificate's two numbers are `violation` and `residual`."""
        overlaps = ("own_overlap", "cross_overlap") if self.problem.several_heads else ("m", "q")
        results = ("test_error", "test_error_sem", "train_loss", *overlaps, "mse", "rank")
        row = {name: getattr(self, name) for name in ("d", "n", "seed", *results)}
        row["violation"], row["residual"] = self.certificate
        course = ("converged", "status", "started", "steps", "passes")
        return row | {name: getattr(self, name) for name in course}

    def arrays(self) -> dict[str, Array]:
        """The arrays. `factors` are stacked, and the history's names start with `history_`."""
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        if self.factors:
            arrays["factors"] = np.stack(self.factors)
        if self.history is not None:
            arrays |= {_HISTORY + name: values for name, values in vars(self.history).items()}
        return {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}


def restore(problem: Problem, options: Options, row: dict[str, Any]) -> Run:
    """The run whose `row()` and `arrays()` are in `row`."""
    fields = {each.name: row[each.name] for each in dataclasses.fields(Run) if each.name in row}
    history = {name.removeprefix(_HISTORY): row[name] for name in row if name.startswith(_HISTORY)}
    fields |= {
        "certificate": (row["violation"], row["residual"]),
        "factors": tuple(row.get("factors", ())),
        "history": History(**history) if history else None,
    }
    return Run(problem=problem, options=options, **fields)
