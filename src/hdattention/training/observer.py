"""Measuring a student against its target, during a run and at its end."""

import math
from dataclasses import fields
from typing import Any

import numpy as np

from hdattention.model.problem import Problem
from hdattention.optimise.iterate import Iterate
from hdattention.support.arrays import Array
from hdattention.training.data import draw_targets, target_weights
from hdattention.training.descent import step_time
from hdattention.training.evaluation import held_out
from hdattention.training.objective import Objective
from hdattention.training.options import Options
from hdattention.training.run import History, Run
from hdattention.training.shared import shared
from hdattention.training.trainer import AT_REST


class Observer:
    """Keeps the history of a run, and makes its result."""

    def __init__(self, problem: Problem, objective: Objective, seed: int, options: Options) -> None:
        self.objective, self.seed, self.options = objective, seed, options
        self.problem, d = problem, objective.d
        self._law, self._samples = problem.token_law, held_out(problem, d, seed)
        self._targets = draw_targets(problem, d, seed)
        self._white = self._law.whitened(self._targets)
        key = ("modes", problem.target, len(self._white), self._law, problem.model, d, seed)
        self._modes = shared(key, lambda: objective.student.spectrum(self._white)[1])
        self._records: dict[int, dict[str, Any]] = {}

    def record(self, step: int, point: Iterate) -> None:
        """Measure `point`, with each head against every head of the target."""
        objective, problem, d = self.objective, self.problem, self.objective.d
        S = self._law.whitened(point.S)
        values, vectors = objective.student.spectrum(S)
        values[:, objective.student.p :] = 0
        overlaps = np.einsum("hij,kij->hkj", vectors, self._modes) ** 2
        weights = objective.weights(point.V, point.S) if problem.rotary else point.S
        test_error, sem = self._samples.error(weights, problem.beta)
        flat = S.reshape(len(S), -1)
        self._records[step] = {
            "test_error": test_error,
            "test_error_sem": sem,
            "train_loss": point.value / d**2,
            "m": flat @ self._white.reshape(-1, d * d).T / d,
            "q": flat @ flat.T / d,
            "eigenvalues": values,
            "overlaps": overlaps * np.reshape(flat.any(axis=1), (-1, 1, 1)),
        }
        if problem.rotary:
            pairs = (self._sides(w) for w in (weights, target_weights(problem, d, self.seed)))
            found = problem.rotary.overlaps(*pairs, problem.tokens)
            self._records[step]["frequency_overlaps"] = found

    def finish(self, point: Iterate, steps: int, status: str) -> Run:
        """The run that ends at `point`."""
        objective, student, d = self.objective, self.objective.student, self.objective.d
        self.record(steps, point)
        last = self._records[steps]
        if self.options.online:
            certificate, ranks = (math.nan, math.nan), np.count_nonzero(last["eigenvalues"], axis=1)
        else:
            certificate = (
                float(objective.certificate.violation(point).max()),
                objective.certificate.residual(point),
            )
            ranks = objective.certificate.rank(point)
        if status in AT_REST:  # before that, a small eigenvalue may be one that is still growing
            for values, rank in zip(last["eigenvalues"], ranks, strict=True):
                values[np.argsort(-np.abs(values))[rank:]] = 0

        heads, targets = match(last["m"])
        records = {k: self._matched(record, heads, targets) for k, record in self._records.items()}
        miss = self._law.whitened(point.S[heads]) - self._white[targets]
        return Run(
            problem=self.problem,
            d=d,
            n=objective.seen,
            seed=self.seed,
            options=self.options,
            mse=float(np.vdot(miss, miss)) / (d * len(miss)),
            rank=float(ranks.mean()) / d,
            certificate=certificate,
            converged=status in AT_REST,
            status=status,
            steps=steps,
            passes=objective.passes,
            query_key=self._shown(point.S[heads]),
            target=self._shown(self._targets.copy()),
            factors=tuple(map(self._shown, student.factors(point.V[heads]))),
            history=self._history(records) if self.options.record else None,
            **records[steps],
        )

    def _sides(self, factors: Array) -> tuple[Array, Array]:
        """The whitened queries and keys, whose product is S."""
        root = self._law.root
        white = (factors if root is None else root @ factors) * factors[0, 0].size ** -0.25
        return white[0], white[-1]

    def _shown(self, stack: Array) -> Array:
        return stack if self.problem.several_heads else stack[0]

    def _matched(self, record: dict[str, Any], heads: Array, targets: Array) -> dict[str, Any]:
        m, q = record["m"][heads], record["q"][np.ix_(heads, heads)]
        record = record | {
            "eigenvalues": self._shown(record["eigenvalues"][heads]),
            "overlaps": self._shown(record["overlaps"][heads, targets]),
        }
        if not self.problem.several_heads:
            return record | {"m": m.item(), "q": q.item()}
        own, pairs = np.zeros(m.shape, bool), min(m.shape)
        own[range(pairs), targets[:pairs]] = True
        means = {"own_overlap": float(m[own].mean()), "cross_overlap": float(m[~own].mean())}
        return record | {"m": m, "q": q} | means

    def _history(self, records: dict[int, dict[str, Any]]) -> History:
        names = [field.name for field in fields(History) if field.name in records[min(records)]]
        columns = {k: np.array([record[k] for record in records.values()]) for k in names}
        step = np.array(list(records))
        if self.options.optimizer in ("gd", "sgd"):
            columns["time"] = step * step_time(self.objective, self.options.rate)
        return History(step=step, **columns)


def match(m: Array) -> tuple[Array, Array]:
    """The student's heads in the order of their targets, any left over last, and their targets."""
    if m.size == 1:
        return np.zeros(1, int), np.zeros(1, int)
    from scipy.optimize import linear_sum_assignment  # here, as it is slow to import

    targets, heads = linear_sum_assignment(m.T, maximize=True)
    rest = np.setdiff1d(range(len(m)), heads)
    return np.concatenate([heads, rest]), np.concatenate([targets, m[rest].argmax(axis=1)])
