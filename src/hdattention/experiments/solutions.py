"""The theory at one point, kept in a store if there is one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from hdattention.experiments.rows import code_for
from hdattention.experiments.running.task import Row, Task
from hdattention.model.problem import Problem, check_problem
from hdattention.support.errors import InputError
from hdattention.theory.continuation import Tracker
from hdattention.theory.priors.unspecialised import Unspecialised
from hdattention.theory.scope import check_accuracy, check_solvable
from hdattention.theory.solution import Solution
from hdattention.theory.solver import solve_from
from hdattention.theory.tuning import SEARCHES


def solve(
    problem: Problem,
    *,
    accuracy: float | None = None,
    modes: int = 0,
    specialised: bool = True,
    store: str | Path | None = None,
) -> Solution:
    """Solve state evolution for `problem`. The result is deterministic.

    Args:
        problem: one that has a theory; any other is refused, with what comes nearest.
            `weight_decay=0` is the limit from above.
        accuracy: the largest `quadrature_error` to accept. By default the solver aims at 1e-3
            for a softmax at T = 2 and else 3e-3, within a bounded effort, and reports what it
            reached.
        modes: keep the scores of this many of the target's strongest modes non-Gaussian. The
            default is the paper's theory.
        specialised: for as many heads as target heads, and at least two. False gives the solution
            in which each head treats all the targets alike, and its `growth`.
        store: a folder that keeps the solution, so that a second call reads it back.

    Raises:
        ConvergenceError: if the residual stays above 1e-6 (1e-4 where the jump share is above 1%,
            and for untied students or several heads), or if an `accuracy` that was asked for is
            out of reach.
    """
    return _solution(problem, None, accuracy, modes, store, specialised)


def best_weight_decay(
    problem: Problem,
    *,
    accuracy: float | None = None,
    modes: int = 0,
    store: str | Path | None = None,
) -> Solution:
    """The solution at the λ ≥ 0 with the least test error; its `.problem` holds that λ.

    The weight decay of `problem` is ignored. The search scans log λ from where nothing is learned
    down to where the error settles or the interpolation peak begins, and finds the bottom of the
    deepest valley to about 2%. It returns λ = 0 if that has a theory and is no worse.
    """
    return _solution(problem, "weight_decay", accuracy, modes, store)


def best_width(
    problem: Problem,
    *,
    accuracy: float | None = None,
    modes: int = 0,
    store: str | Path | None = None,
) -> Solution:
    """The solution at the width from 0.01 to 1 with the least test error; see its `.problem`.

    The width of `problem` is ignored, and λ stays fixed, so the penalty λ√κ moves with the width.
    """
    return _solution(problem, "width", accuracy, modes, store)


def searchable(problem: Problem, best: str | None) -> Problem:
    """`problem` with a fixed value in the field that is searched, which plays no part."""
    if best == "width" and check_problem(problem).model == "direct":
        raise InputError("model must be tied or untied to have a best width, not 'direct'")
    if best == "width" and problem.several_heads:
        raise InputError(
            "a best width is for one head; the theory of several takes them to be wide"
        )
    return check_problem(problem).replace(**{best: 1.0}) if best else problem


def solver_for(best: str | None) -> Callable[[Tracker, Problem, float | None], Solution]:
    return SEARCHES[best] if best else solve_from


def _solution(
    problem: Problem,
    best: str | None,
    accuracy: Any,
    modes: int,
    store: str | Path | None,
    specialised: bool = True,
) -> Solution:
    problem = searchable(problem, best)
    modes, accuracy = check_solvable(problem, modes), check_accuracy(accuracy)
    if not isinstance(specialised, bool):
        raise InputError(f"specialised must be True or False, not {specialised!r:.60}")
    if not (specialised or problem.heads == problem.target_heads > 1):
        raise InputError("specialised=False needs as many heads as target_heads, and at least 2")
    tracker = Tracker(modes, None if specialised else Unspecialised(problem))
    if store is None:
        return solver_for(best)(tracker, problem, accuracy)
    from hdattention.experiments.running.cache import stored_rows

    def compute() -> list[Row]:
        solution = solver_for(best)(tracker, problem, accuracy)
        return [solution.record() | ({best: getattr(solution.problem, best)} if best else {})]

    point = problem.columns() | {"modes": modes, "best": bool(best)}
    point |= {} if specialised else {"specialised": False}
    request = {"points": [point], "accuracy": accuracy, "searched": best}
    (record,) = stored_rows(
        Task("solutions", request, compute, code_for("theory", [problem])), store
    )
    return Solution.restore(
        problem.replace(**{best: record[best]}) if best else problem, modes, record
    )
