"""The theory at one point."""

from collections.abc import Callable
from pathlib import Path

from hdattention.model.problem import Problem
from hdattention.support.caveats import CaveatWarning
from hdattention.support.errors import InputError, check_flag
from hdattention.support.notices import warn
from hdattention.theory.exact.continuation import Tracker
from hdattention.theory.limits import AUTO, check_accuracy, check_solvable
from hdattention.theory.solution import Row, Solution
from hdattention.theory.solver import solve_from


def solve(
    problem: Problem,
    *,
    accuracy: float | None = None,
    modes: int | str = AUTO,
    specialised: bool = True,
    store: str | Path | None = None,
) -> Solution:
    """Solve state evolution for `problem`. The result is deterministic.

    Any caveats are kept in the solution, and come as one `CaveatWarning`.

    Args:
        problem: any with a weight decay above 0, within limits of size. `weight_decay=0` is the
            limit from above, for a tied or direct head on Gaussian tokens.
        accuracy: the largest `quadrature_error` to accept. By default an exact prior aims at 1e-3
            for a softmax at T = 2 and else 3e-3, within a bounded effort, and the sampled prior
            takes four draws, or up to 16 for sequences. Both report what they reached.
        modes: how many of the target's strongest modes to keep apart, since their scores are not
            Gaussian. "auto" takes as many as the target needs, for a tied head on white Gaussian
            tokens, and otherwise none. 0 is the paper's theory.
        specialised: for as many heads as target heads, and at least two. False gives the solution
            in which each head treats all the targets alike, and its `growth`.
        store: a folder that keeps the solution, so that a second call reads it back.

    Raises:
        ConvergenceError: if the residual stays above 1e-6 (1e-3 for the sampled prior) and above
            what the jump of one node can move it, or if an `accuracy` is out of reach.
    """
    count, accuracy = check_solvable(problem, modes), check_accuracy(accuracy)
    if not (check_flag("specialised", specialised) or problem.heads == problem.target_heads > 1):
        raise InputError("specialised=False needs as many heads as target_heads, and at least 2")

    def compute() -> Solution:
        return solve_from(Tracker(count), problem, accuracy, specialised=specialised)

    return deliver(compute, problem, count, accuracy, store, specialised=specialised)


def deliver(
    compute: Callable[[], Solution],
    problem: Problem,
    modes: int,
    accuracy: float | None,
    store: str | Path | None,
    *,
    best: tuple[str, ...] = (),
    specialised: bool = True,
) -> Solution:
    """What `compute` gives, or gave before if there is a store, with its caveats as a warning.

    `best` names the fields of `problem` that it searches over.
    """
    if store is None:
        solution = compute()
    else:
        from hdattention.api.rows import kept  # here, so that solving alone needs no store

        def record() -> Row:
            found = compute()
            return found.record() | {name: getattr(found.problem, name) for name in best}

        point = {"modes": modes, "best": bool(best)}
        if not specialised:
            point["specialised"] = False
        searched = " ".join(best) or None
        row = kept("solutions", problem, record, store, point, accuracy=accuracy, searched=searched)
        solved = problem.replace(**{name: row[name] for name in best})
        solution = Solution.restore(solved, modes, row)
    if solution.caveats:
        warn(" ".join(solution.caveats), CaveatWarning)
    return solution
