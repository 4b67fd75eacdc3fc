"""Measuring a student against its target, during a run and at its end."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hdattention.model.problem import Problem
from hdattention.optimise.iterate import Iterate
from hdattention.support.arrays import Array
from hdattention.training.data import draw_targets, target_factors
from hdattention.training.descent import step_time
from hdattention.training.evaluation import held_out
from hdattention.training.objective import Objective
from hdattention.training.options import Options
from hdattention.training.run import History, Run
from hdattention.training.shared import shared
from hdattention.training.stopping import AT_REST, Ending


@dataclass(frozen=True)
class Measurement:
    """A student at one step. The fields are those of `Run`, and of `History` at that step.

    Until its heads are matched, each is compared with every head of the target: `m` is
    (heads, target_heads), `q` is (heads, heads) and `overlaps` are (heads, target_heads, d).
    """

    test_error: float
    test_error_sem: float
    train_loss: float
    m: Array
    q: Array
    eigenvalues: Array
    overlaps: Array
    frequency_overlaps: Array | None
    own_overlap: float | None = None
    cross_overlap: float | None = None


class Matching(NamedTuple):
    """The student's heads in the order of their targets, any left over last; and their targets."""

    heads: Array
    targets: Array


def match(m: Array) -> Matching:
    """Pair heads with targets, one to one, for the largest total overlap."""
    if m.size == 1:
        return Matching(np.zeros(1, int), np.zeros(1, int))
    from scipy.optimize import linear_sum_assignment

    targets, heads = linear_sum_assignment(m.T, maximize=True)
    left_over = np.setdiff1d(range(len(m)), heads)
    favourites = m[left_over].argmax(axis=1)
    return Matching(np.concatenate([heads, left_over]), np.concatenate([targets, favourites]))


class Observer:
    """Keeps the history of a run, and makes its result."""

    def __init__(self, problem: Problem, objective: Objective, seed: int, options: Options) -> None:
        self.problem, self.objective, self.seed, self.options = problem, objective, seed, options
        self.student, self.d = objective.student, objective.d
        self._law = problem.token_law
        self._test_set = held_out(problem, self.d, seed)
        self._targets = draw_targets(problem, self.d, seed)
        self._white_targets = self._law.whitened(self._targets)
        key = (problem.target, problem.target_heads, self._law, problem.model, self.d, seed)
        self._target_modes = shared(
            ("modes", *key), lambda: self.student.spectrum(self._white_targets)[1]
        )
        self._records: dict[int, Measurement] = {}

    def record(self, step: int, point: Iterate) -> None:
        self._records[step] = self._measure(point)

    def finish(self, ending: Ending, started: str) -> Run:
        """The run that began at the start named `started`, and has this ending."""
        (point, steps, status), objective = ending, self.objective
        last = self._records[steps] = self._measure(point)
        if self.options.online:
            violation = residual = math.nan
            ranks = np.count_nonzero(last.eigenvalues, axis=1)
        else:
            violation = float(objective.certificate.violation(point).max())
            residual = objective.certificate.residual(point)
            ranks = objective.certificate.rank(point)
        if status in AT_REST:  # before that, a small eigenvalue may be one that is still growing
            for values, rank in zip(last.eigenvalues, ranks, strict=True):
                by_size = np.argsort(-np.abs(values))
                values[by_size[rank:]] = 0

        matching = match(last.m)
        S, V = point.S[matching.heads], point.V[matching.heads]
        miss = self._law.whitened(S) - self._white_targets[matching.targets]
        return Run(
            problem=self.problem,
            d=self.d,
            n=objective.seen,
            seed=self.seed,
            options=self.options,
            mse=float(np.vdot(miss, miss)) / (self.d * len(miss)),
            rank=float(ranks.mean()) / self.d,
            certificate=(violation, residual),
            converged=status in AT_REST,
            status=status,
            started=started,
            steps=steps,
            passes=objective.passes,
            query_key=self._shown(S),
            target=self._shown(self._targets.copy()),
            factors=tuple(self._shown(factor) for factor in self.student.factors(V)),
            history=self._history(matching) if self.options.record else None,
            **vars(self._matched(last, matching)),
        )

    def _measure(self, point: Iterate) -> Measurement:
        problem, d = self.problem, self.d
        S = self._law.whitened(point.S)
        values, vectors = self.student.spectrum(S)
        values[:, self.student.p :] = 0
        overlaps = np.einsum("hij,kij->hkj", vectors, self._target_modes) ** 2
        overlaps[~S.any(axis=(1, 2))] = 0  # the eigenvectors of S = 0 mean nothing
        weights = self.objective.weights(point.V, point.S) if problem.rotary else point.S
        error = self._test_set.error(weights, problem.beta)
        flat = S.reshape(-1, d * d)
        return Measurement(
            test_error=error.mean,
            test_error_sem=error.sem,
            train_loss=point.value / d**2,
            m=flat @ self._white_targets.reshape(-1, d * d).T / d,
            q=flat @ flat.T / d,
            eigenvalues=values,
            overlaps=overlaps,
            frequency_overlaps=self._frequency_overlaps(point.V),
        )

    def _frequency_overlaps(self, V: Array) -> Array | None:
        problem, root = self.problem, self._law.root
        if not problem.rotary:
            return None
        student = self.student.unit * np.stack(self.student.parts(V))
        target = target_factors(problem, self.d, self.seed)
        if root is not None:
            student, target = root @ student, root @ target
        sides = [(factors[0], factors[-1]) for factors in (student, target)]
        return problem.rotary.overlaps(*sides, problem.tokens)

    def _shown(self, stack: Array) -> Array:
        """Only a problem with several heads shows an axis over them."""
        return stack if self.problem.several_heads else stack[0]

    def _matched(self, raw: Measurement, matching: Matching) -> Measurement:
        """The measurement as a `Run` shows it."""
        heads, targets = matching
        found = replace(
            raw,
            eigenvalues=self._shown(raw.eigenvalues[heads]),
            overlaps=self._shown(raw.overlaps[heads, targets]),
        )
        if not self.problem.several_heads:
            return replace(found, m=raw.m.item(), q=raw.q.item())
        m, pairs = raw.m[heads], min(raw.m.shape)
        own = np.zeros(m.shape, bool)
        own[range(pairs), targets[:pairs]] = True
        return replace(
            found,
            m=m,
            q=raw.q[np.ix_(heads, heads)],
            own_overlap=float(m[own].mean()),
            cross_overlap=float(m[~own].mean()),
        )

    def _history(self, matching: Matching) -> History:
        rows = [vars(self._matched(each, matching)) for each in self._records.values()]
        names = [name for name, value in rows[0].items() if value is not None]
        columns = {name: np.array([row[name] for row in rows]) for name in names}
        del columns["test_error_sem"]
        step = np.array(list(self._records))
        if self.options.optimizer in ("gd", "sgd"):
            columns["time"] = step * step_time(self.objective, self.options.rate)
        return History(step=step, **columns)
