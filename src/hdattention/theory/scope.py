"""Where the theory applies: what it refuses, and the caveats that it attaches to the rest."""

from hdattention.model.problem import Problem
from hdattention.support.errors import InputError, check_integer, check_number

MAX_TOKENS = 12
ALPHA_RANGE = (1e-9, 1e12)
JUMP_LIMIT = 0.01


def check_model(problem: Problem) -> None:
    if not isinstance(problem, Problem):
        raise InputError(f"problem must be a Problem, not a {type(problem).__name__}")
    if problem.model == "untied":
        raise InputError(
            "model must be tied or direct for the theory, not 'untied': it can only be simulated"
        )


def check_solvable(problem: Problem) -> None:
    """Refuse at once what the solver cannot do. The ranges are far wider than any real use."""
    check_model(problem)
    check_integer("tokens", problem.tokens, 2, MAX_TOKENS)
    check_number("alpha", problem.alpha, *ALPHA_RANGE)
    check_number("noise", problem.noise, 0, 1e6)
    check_number("beta", problem.beta, 1e-4, 1e3)
    check_number("target_beta", problem.target_beta, 1e-4, 1e3)
    check_number("weight_decay", problem.weight_decay, 0, 1e12)
    check_number("the target's mean square", problem.target.second_moment, 0, 1e8)


def check_accuracy(accuracy: float | None) -> float | None:
    return None if accuracy is None else check_number("accuracy", accuracy, 1e-9, 0.1)


def caveats(
    problem: Problem, rank: float, replicon: float | None, jump_share: float, error: float
) -> tuple[str, ...]:
    """One plain sentence for each reason to doubt a solution."""
    found = []
    if problem.model == "tied" and problem.width < rank:
        found.append(
            f"The width {problem.width:g} is below the predicted rank {rank:.3f}, so the theory "
            "does not apply: these numbers are for a student that is wide enough."
        )
    if replicon is not None and replicon >= 1:
        found.append(
            f"The replicon is {replicon:.3g}, not below 1, so this fixed point is unstable and "
            "need not describe the global minimum."
        )
    if jump_share > JUMP_LIMIT:
        found.append(
            f"The jump share is {jump_share:.1%}, above {JUMP_LIMIT:.0%}, so the prediction is "
            "only approximate and training may find many local minima."
        )
    if error > 0.01:
        found.append(
            f"The quadrature error is about {error:.1%}; ask for a tighter accuracy to reduce it."
        )
    return tuple(found)
