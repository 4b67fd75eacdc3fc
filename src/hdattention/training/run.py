"""The result of one training run, and how it is measured."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError, check_integer
from hdattention.training.data import draw_samples
from hdattention.training.evaluation import held_out
from hdattention.training.limits import check_fits, data_bytes
from hdattention.training.losses import sample_losses
from hdattention.training.objective import Objective, Point
from hdattention.training.options import Options
from hdattention.training.scores import scores


@dataclass(frozen=True, eq=False)
class History:
    """A run at its recorded steps, the first and last included: one row for each."""

    step: Array
    train_loss: Array
    test_error: Array
    m: Array
    q: Array
    eigenvalues: Array
    overlaps: Array


@dataclass(frozen=True, eq=False)
class Run:
    """One trained student.

    Attributes:
        test_error: the mean loss on fresh samples with fresh label noise.
        test_error_sem: the standard error of that estimate, for this student.
        train_loss: the objective, penalty included, over d².
        m: Tr(S S0)/d.
        q: ‖S‖²_F/d.
        mse: ‖S − S0‖²_F/d.
        rank: the share of the d directions that S uses. The other eigenvalues are tiny, and fall
            with `tol`, but are not exactly zero.
        certificate: max(0, −λ_min(B)) and ‖B S‖_F/‖S‖_F, where B = ∇_S(data loss)/(d λ̃) + 𝟙.
            Both vanish at a stationary point over S ⪰ 0, which need not be the global minimum.
            The untied model has those of its stacked factors [U; V]. The direct model has 0
            and the size of its gradient relative to that of the terms in it.
        converged: whether both numbers of the certificate are at most `tol`.
        status: why training stopped. "converged"; "narrow" (stationary in the weights, but a
            wider student would do better); "max_steps"; "stalled"; or "diverged".
        steps: the optimiser's steps.
        passes: evaluations of the loss and its gradient on the whole training set.
        eigenvalues: of S, largest first; its singular values for the untied model.
        overlaps: the squared overlap of the i-th eigenvector of S with the i-th of S0.
        query_key: S, (d, d).
        target: S0, (d, d).
        factors: (W,) for the tied model, (U, V) for the untied and () for the direct one.
        history: the recorded steps, if `record` was set.
    """

    problem: Problem
    d: int
    n: int
    seed: int
    options: Options
    test_error: float
    test_error_sem: float
    train_loss: float
    m: float
    q: float
    mse: float
    rank: float
    certificate: tuple[float, float]
    converged: bool
    status: str
    steps: int
    passes: int
    eigenvalues: Array = field(repr=False)
    overlaps: Array = field(repr=False)
    query_key: Array = field(repr=False)
    target: Array = field(repr=False)
    factors: tuple[Array, ...] = field(repr=False)
    history: History | None = field(repr=False)

    def evaluate(self, S: ArrayLike) -> float:
        """The test error of another d × d matrix, on the samples that gave `test_error`."""
        try:
            matrix = np.asarray(S)
        except ValueError:
            matrix = np.asarray(None)
        real = matrix.dtype.kind in "iuf"
        if not (real and matrix.shape == (self.d, self.d) and np.all(np.abs(matrix) < 1e20)):
            raise InputError(f"S must be a {self.d} × {self.d} matrix of finite real numbers")
        samples = held_out(self.problem, self.d, self.seed, self.options.inputs)
        return samples.error(matrix.astype(float))[0]

    def validation_error(self, samples: int) -> float:
        """The mean loss on that many further samples, apart from the training and test sets.

        Runs with the same target and seed share these samples, so it can choose among them.
        """
        n = check_integer("samples", samples, 1, 10**9)
        check_fits(data_bytes(n, self.problem.tokens, self.d), f"{n:,} validation samples")
        inputs = self.options.inputs
        data = draw_samples(self.problem, self.target, n, self.seed, inputs, "validation")
        logits = self.problem.beta * scores(data.x, self.query_key)
        return float(sample_losses(logits, data.labels, data.gram).mean())

    def row(self) -> dict[str, Any]:
        """The scalars. The certificate's two numbers are `violation` and `residual`."""
        names = ("d", "n", "seed", "test_error", "test_error_sem", "train_loss", "m", "q", "mse")
        row = {name: getattr(self, name) for name in (*names, "rank")}
        row["violation"], row["residual"] = self.certificate
        return row | {k: getattr(self, k) for k in ("converged", "status", "steps", "passes")}

    def arrays(self) -> dict[str, Array]:
        """The arrays. `factors` are stacked, and the history's names start with `history_`."""
        names = ("eigenvalues", "overlaps", "query_key", "target")
        arrays = {name: getattr(self, name) for name in names}
        if self.factors:
            arrays["factors"] = np.stack(self.factors)
        if self.history is not None:
            arrays |= {f"history_{name}": value for name, value in vars(self.history).items()}
        return arrays


class Observer:
    """Measures points of an objective against the target, and keeps the history of a run."""

    def __init__(self, objective: Objective, options: Options) -> None:
        self.objective, self.options = objective, options
        data = objective.data
        self._samples = held_out(data.problem, data.d, data.seed, data.inputs)
        self._target_vectors = np.linalg.eigh(data.target)[1][:, ::-1]
        self._records: dict[int, dict[str, Any]] = {}

    def wants(self, step: int) -> bool:
        """Whether the options ask for this step to be recorded."""
        return bool(self.options.record) and step % self.options.record == 0

    def record(self, step: int, point: Point) -> None:
        self._records[step] = self._measure(point)

    def finish(self, point: Point, steps: int, status: str) -> Run:
        """The run that ends at `point`. Only the certificate decides whether it converged."""
        data, model = self.objective.data, self.objective.model
        certificate = (model.violation(point.G), model.residual(point.V, point.G))
        converged = all(number <= self.options.tol for number in certificate)
        if status == "converged" and not converged:
            status = "stalled"
        self.record(steps, point)
        return Run(
            problem=data.problem,
            d=data.d,
            n=data.n,
            seed=data.seed,
            options=self.options,
            mse=float(np.sum((point.S - data.target) ** 2)) / data.d,
            rank=model.rank(point.V, point.G) / data.d,
            certificate=certificate,
            converged=converged,
            status="converged" if converged else status,
            steps=steps,
            passes=self.objective.passes,
            query_key=point.S,
            target=data.target,
            factors=model.factors(point.V),
            history=self._history() if self.options.record else None,
            **self._records[steps],
        )

    def _history(self) -> History:
        names = [entry.name for entry in dataclasses.fields(History) if entry.name != "step"]
        columns = {k: np.array([record[k] for record in self._records.values()]) for k in names}
        return History(step=np.array(list(self._records)), **columns)

    def _measure(self, point: Point) -> dict[str, Any]:
        data, S = self.objective.data, point.S
        if data.problem.model == "untied":
            vectors, values, _ = np.linalg.svd(S)
        else:
            values, vectors = np.linalg.eigh(S)
            values, vectors = values[::-1].copy(), vectors[:, ::-1]
        if data.problem.model == "tied":
            values = np.maximum(values, 0)
        overlaps = np.einsum("ij,ij->j", vectors, self._target_vectors) ** 2
        test_error, sem = self._samples.error(S)
        return {
            "test_error": test_error,
            "test_error_sem": sem,
            "train_loss": point.value / data.d**2,
            "m": float(np.vdot(S, data.target)) / data.d,
            "q": float(np.vdot(S, S)) / data.d,
            "eigenvalues": values,
            "overlaps": overlaps if S.any() else np.zeros(data.d),
        }
