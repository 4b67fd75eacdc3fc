"""The theory at one point, kept in a store if there is one."""

from functools import partial
from pathlib import Path
from typing import Any

from hdattention.api.rows import kept
from hdattention.jobs.task import Row
from hdattention.model.problem import Problem, check_problem
from hdattention.support.errors import InputError, check_choice, check_flag, check_number
from hdattention.support.notices import warn
from hdattention.theory import searches
from hdattention.theory.exact.continuation import Tracker
from hdattention.theory.samples import crossing
from hdattention.theory.scope import check_accuracy, check_solvable
from hdattention.theory.solution import Solution
from hdattention.theory.solver import solve_from

Store = str | Path | None


def solve(
    problem: Problem,
    *,
    accuracy: float | None = None,
    modes: int = 0,
    specialised: bool = True,
    store: Store = None,
) -> Solution:
    """Solve state evolution for `problem`. The result is deterministic.

    Args:
        problem: any with a weight decay above 0, within limits of size. `weight_decay=0` is the
            limit from above, for a tied or direct head on Gaussian tokens.
        accuracy: the largest `quadrature_error` to accept. By default an exact prior aims at 1e-3
            for a softmax at T = 2 and else 3e-3, within a bounded effort, and the sampled prior
            takes four draws. Both report what they reached.
        modes: keep the scores of this many of the target's strongest modes non-Gaussian. The
            default is the paper's theory.
        specialised: for as many heads as target heads, and at least two. False gives the solution
            in which each head treats all the targets alike, and its `growth`.
        store: a folder that keeps the solution, so that a second call reads it back.

    Raises:
        ConvergenceError: if the residual stays above 1e-6 (1e-4 where the jump share is above 1%,
            and 1e-3 for the sampled prior), or if an `accuracy` that was asked for is out of reach.
    """
    return _solution(problem, (), accuracy, modes, store, check_flag("specialised", specialised))


def best_weight_decay(
    problem: Problem, *, accuracy: float | None = None, modes: int = 0, store: Store = None
) -> Solution:
    """The solution at the λ ≥ 0 with the least test error; its `.problem` holds that λ.

    The weight decay of `problem` is ignored. The search scans log λ from where nothing is learned
    down to where the error settles or the interpolation peak begins, and finds the bottom of the
    deepest valley to about 2%, or 10% with the sampled prior. It returns λ = 0 if that has a theory
    and is no worse.
    """
    return _solution(problem, ("weight_decay",), accuracy, modes, store)


def best_width(
    problem: Problem,
    *,
    weight_decay: str | None = None,
    accuracy: float | None = None,
    modes: int = 0,
    store: Store = None,
) -> Solution:
    """The solution at the width from 0.01 to 1 with the least test error; see its `.problem`.

    The width of `problem` is ignored. λ stays fixed, so the penalty λ√κ moves with the width,
    unless `weight_decay="best"` gives each width its own best λ.
    """
    return _solution(problem, (*_decay_if_best(weight_decay), "width"), accuracy, modes, store)


def samples_needed(
    problem: Problem,
    test_error: float,
    *,
    weight_decay: str | None = None,
    modes: int = 0,
    store: Store = None,
) -> float:
    """The α beyond which the test error stays under `test_error`; 0 if it always does.

    The α of `problem` is ignored. λ stays fixed, unless `weight_decay="best"` gives each α its own
    best λ. Any caveat of the solution at that α comes as a warning.

    Raises:
        InputError: if the goal is under the noise floor, or under the error at which a student
            that cannot match the target levels off. It names that floor.
    """
    best, goal = _decay_if_best(weight_decay), check_number("test_error", test_error, -1e300)
    problem = searchable(problem, best).replace(alpha=1)
    modes = check_solvable(problem, modes)

    def compute() -> Row:
        inner = searches.best_weight_decay if best else solve_from
        alpha, caveats = crossing(
            lambda at, rough: inner(Tracker(modes), at, None, rough), problem, goal
        )
        return {"alpha": alpha, "caveats": " ".join(caveats)}

    found = kept(
        "samples", problem, compute, store, {"modes": modes, "best": bool(best), "goal": goal}
    )
    if found["caveats"]:
        warn(f"at alpha = {found['alpha']:.3g}: {found['caveats']}")
    return float(found["alpha"])


def searchable(problem: Problem, best: tuple[str, ...]) -> Problem:
    """`problem` with a fixed value in the fields that are searched, which plays no part."""
    if not check_problem(problem).student.factored and "width" in best:
        raise InputError(
            f"model must be tied or untied to have a best width, not {problem.model!r}"
        )
    return problem.replace(**dict.fromkeys(best, 1.0)) if best else problem


def _decay_if_best(weight_decay: object) -> tuple[str, ...]:
    if weight_decay is None:
        return ()
    check_choice("weight_decay, if the problem's own is not to be used,", weight_decay, ("best",))
    return ("weight_decay",)


def _solution(
    problem: Problem,
    best: tuple[str, ...],
    accuracy: Any,
    modes: int,
    store: Store,
    specialised: bool = True,
) -> Solution:
    problem = searchable(problem, best)
    modes, accuracy = check_solvable(problem, modes), check_accuracy(accuracy)
    if not (specialised or problem.heads == problem.target_heads > 1):
        raise InputError("specialised=False needs as many heads as target_heads, and at least 2")
    search = partial(searches.search, Tracker(modes, specialised), problem, best, accuracy)
    if store is None:
        return search()

    def compute() -> Row:
        solution = search()
        return solution.record() | {name: getattr(solution.problem, name) for name in best}

    point = {"modes": modes, "best": bool(best)} | ({} if specialised else {"specialised": False})
    request = {"accuracy": accuracy, "searched": " ".join(best) or None}
    record = kept("solutions", problem, compute, store, point, **request)
    return Solution.restore(problem.replace(**{name: record[name] for name in best}), modes, record)
