"""Solve one problem, with an exact prior if it has one and else with the sampled prior."""

import numpy as np

from hdattention.model.problem import Problem
from hdattention.support.errors import ConvergenceError
from hdattention.theory.exact.continuation import Tracker
from hdattention.theory.exact.iteration import OutOfBudget
from hdattention.theory.exact.solver import solve_exact
from hdattention.theory.scope import exact_prior
from hdattention.theory.solution import Solution

FAILURES = (ConvergenceError, OutOfBudget, np.linalg.LinAlgError)  # how a search can end badly


def solve_from(
    tracker: Tracker,
    problem: Problem,
    accuracy: float | None = None,
    rough: bool = False,
    specialised: bool = True,
) -> Solution:
    """Solve a problem that `check_solvable` has passed.

    Args:
        tracker: knows how many modes to keep apart, and has earlier solutions to start from.
        rough: for a search. It lets the sampled prior stop at one draw.
    """
    try:
        if exact_prior(problem, tracker.modes):
            solution = solve_exact(tracker, problem, accuracy)
        else:
            # Here, since the paper's own problems need none of it.
            from hdattention.theory.sampled.solver import solve_sampled

            solution = solve_sampled(problem, accuracy, specialised, rough=rough)
        if accuracy is not None:
            _check_reached(solution, accuracy)
        return solution
    except FAILURES as error:
        text = (
            f"state evolution did not converge at alpha = {problem.alpha:g}, "
            f"weight_decay = {problem.weight_decay:g}: {error}"
        )
        if problem.has_own_code:
            text += "; check that your own function is differentiable twice"
        if tracker.modes:
            text += f"; modes=0, the paper's theory, is easier to solve than modes={tracker.modes}"
        raise ConvergenceError(text) from None


def _check_reached(solution: Solution, accuracy: float) -> None:
    if solution.quadrature_error > accuracy:
        what = "nodes and sampled matrices" if solution.sampling_error else "nodes"
        raise ConvergenceError(
            f"the finest {what} reach an accuracy of {solution.quadrature_error:.3g}, "
            f"not {accuracy:g}"
        )
