"""Questions that take many solutions: the best weight decay or width, and the samples needed."""

import math
from pathlib import Path

from hdattention.api.rows import kept
from hdattention.api.solutions import deliver
from hdattention.model.problem import Problem, check_problem
from hdattention.support.caveats import CaveatWarning
from hdattention.support.errors import InputError, check_choice, check_number
from hdattention.support.notices import warn
from hdattention.theory import searches
from hdattention.theory.exact.continuation import Tracker
from hdattention.theory.limits import AUTO, check_accuracy, check_solvable
from hdattention.theory.samples import crossing
from hdattention.theory.solution import Row, Solution
from hdattention.theory.solver import solve_from

Store = str | Path | None


def best_weight_decay(
    problem: Problem, *, accuracy: float | None = None, modes: int | str = AUTO, store: Store = None
) -> Solution:
    """The solution at the λ ≥ 0 with the least test error; its `.problem` holds that λ.

    The weight decay of `problem` is ignored. The search scans log λ from where nothing is learned
    down to where the error settles or the interpolation peak begins, and finds the bottom of the
    deepest valley to about 2%, or 10% with the sampled prior. It returns λ = 0 if that has a theory
    and is no worse. The other arguments, and the warning, are as for `solve`.
    """
    return _best(problem, ("weight_decay",), accuracy, modes, store)


def best_width(
    problem: Problem,
    *,
    weight_decay: str | None = None,
    accuracy: float | None = None,
    modes: int | str = AUTO,
    store: Store = None,
) -> Solution:
    """The solution at the width from 0.01 to 1 with the least test error; see its `.problem`.

    The width of `problem` is ignored. λ stays fixed, so the penalty λ√κ moves with the width,
    unless `weight_decay="best"` gives each width its own best λ.
    """
    return _best(problem, (*_decay_if_best(weight_decay), "width"), accuracy, modes, store)


def samples_needed(
    problem: Problem,
    test_error: float,
    *,
    weight_decay: str | None = None,
    modes: int | str = AUTO,
    store: Store = None,
) -> float:
    """The α beyond which the test error stays under `test_error`; 0 if it always does.

    The α of `problem` is ignored. λ stays fixed, unless `weight_decay="best"` gives each α its own
    best λ. Any caveat of the solution at that α comes as a `CaveatWarning`.

    Raises:
        InputError: if the goal is under the noise floor, or under the error at which a student
            that cannot match the target levels off. It names that floor.
    """
    best, goal = _decay_if_best(weight_decay), check_number("test_error", test_error, -math.inf)
    problem = searchable(problem, best).replace(alpha=1)
    count = check_solvable(problem, modes)

    def solve_at(at: Problem, rough: bool) -> Solution:
        solver = searches.best_weight_decay if best else solve_from
        return solver(Tracker(count), at, None, rough)

    def compute() -> Row:
        alpha, caveats = crossing(solve_at, problem, goal)
        return {"alpha": alpha, "caveats": " ".join(caveats)}

    point = {"modes": count, "best": bool(best), "goal": goal}
    found = kept("samples", problem, compute, store, point)
    if found["caveats"]:
        warn(f"at alpha = {found['alpha']:.3g}: {found['caveats']}", CaveatWarning)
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


def _best(
    problem: Problem, best: tuple[str, ...], accuracy: float | None, modes: int | str, store: Store
) -> Solution:
    problem = searchable(problem, best)
    count, accuracy = check_solvable(problem, modes), check_accuracy(accuracy)

    def compute() -> Solution:
        return searches.search(Tracker(count), problem, best, accuracy)

    return deliver(compute, problem, count, accuracy, store, best=best)
