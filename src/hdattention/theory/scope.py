"""What each theory accepts. A problem gets an exact prior if one takes it, else the sampled."""

import dataclasses
import math
from collections.abc import Collection

from hdattention.model.losses import Loss
from hdattention.model.problem import FIELDS, Problem, check_problem
from hdattention.model.targets.discrete import Discrete
from hdattention.support.errors import InputError, check_integer, check_number
from hdattention.theory.exact.direct import Direct
from hdattention.theory.exact.modes import Modes
from hdattention.theory.exact.spectral import Spectral
from hdattention.theory.exact.tied import Tied
from hdattention.theory.exact.tokens import Covariance, Lengths
from hdattention.theory.sampled.draw import own_side
from hdattention.theory.sampled.geometry import head_patterns

MAX_TOKENS, MAX_HEADS, MAX_SIDE = 12, 3, 1024
MAX_SCORES = 80  # coordinates of one sample's scores, over all heads
MAX_MODE_COORDINATES = 60
ALPHA_RANGE = (1e-9, 1e12)
_LEAST_ERROR = 1e-10

# What can set a problem apart from the paper's, in the words of a refusal.
LOSS, OWN_LOSS, MASK = "another built-in loss", "a Loss of your own", "causal=True"
SEQ2SEQ, HEADS, MODES, RIDGELESS = "task='seq2seq'", "several heads", "modes", "weight_decay=0"
LENGTH = "inputs that are 'sphere', 'rademacher' or 'student'"
COVARIANCE, POSITIONS = "inputs with a covariance or from rows", "inputs with positions"

CHANNEL = {LOSS, OWN_LOSS, MASK, SEQ2SEQ}
PAPER = {LOSS, MASK, SEQ2SEQ, RIDGELESS}
SAMPLED = {*CHANNEL, LENGTH, COVARIANCE, POSITIONS, HEADS, "rotary", "regulariser"}
# For each `closed_form` of a student, its priors and what each accepts. The first that does serves.
EXACT: dict[str | None, list[tuple[type[Spectral], set[str]]]] = {
    "threshold": [
        (Tied, PAPER),
        (Tied, CHANNEL),
        (Lengths, {*CHANNEL, LENGTH}),
        (Covariance, {*CHANNEL, LENGTH, COVARIANCE}),
        (Modes, {*CHANNEL, MODES}),
    ],
    "shrink": [(Direct, PAPER), (Direct, CHANNEL)],
}
_LATER_FIELDS = dataclasses.fields(Problem)[FIELDS.index("target_heads") + 1 :]


def features(problem: Problem, modes: int = 0) -> list[str]:
    """Any later field of `Problem` that is set is one too, so that no theory can ignore it."""
    law, own = problem.token_law, isinstance(problem.loss, Loss)
    present = {
        LOSS: problem.loss != "square" and not own,
        OWN_LOSS: own,
        MASK: problem.causal,
        SEQ2SEQ: problem.task == "seq2seq",
        LENGTH: law.spread != 0 and law.rows is None,
        COVARIANCE: law.covariance is not None,
        POSITIONS: law.positions is not None,
        "inputs='correlated'": law.law == "correlated",
        MODES: modes > 0,
        HEADS: problem.several_heads,
        RIDGELESS: problem.weight_decay == 0,
    } | {field.name: getattr(problem, field.name) != field.default for field in _LATER_FIELDS}
    return [name for name, found in present.items() if found]


def beyond(problem: Problem, accepted: Collection[str], modes: int = 0) -> list[str]:
    """The features of `problem` that are not among those `accepted`."""
    return [name for name in features(problem, modes) if name not in accepted]


def exact_prior(problem: Problem, modes: int = 0) -> type[Spectral] | None:
    wanted, known = set(features(problem, modes)), EXACT.get(problem.student.closed_form, [])
    return next((prior for prior, accepted in known if wanted <= accepted), None)


def prior_for(problem: Problem, modes: int = 0) -> Spectral:
    """The exact prior of a problem, or a refusal that says what stands in its way."""
    if prior := exact_prior(problem, modes):
        return prior(problem, modes)
    if problem.token_law.law == "correlated":
        raise InputError(
            "inputs='correlated' has no theory, since its scores are centred on the diagonal alone "
            "and grow with d; Tokens(positions=...) has one, and simulate can train either"
        )
    wanted = features(problem, modes)
    needs = [name for name in (MODES, RIDGELESS) if name in wanted]
    known = EXACT.get(problem.student.closed_form, [])
    nearest = next((accepted for _, accepted in known if set(needs[:1]) <= accepted), None)
    way_out = f"; it has one without {' and '.join(needs)}" if needs else ""
    raise InputError(
        f"model {problem.model!r} with {' and '.join(wanted)} has no theory{way_out}"
        + (f", or without {' and '.join(beyond(problem, nearest, modes))}" if nearest else "")
    )


def check_solvable(problem: Problem, modes: int = 0) -> int:
    """Refuse at once what the solver cannot do, and return the number of modes to keep apart.

    The ranges are far wider than any real use.
    """
    check_problem(problem)
    modes = check_integer("modes", modes, 0, MAX_MODE_COORDINATES // 2)
    check_number("alpha", problem.alpha, *ALPHA_RANGE)
    check_number("noise", problem.noise, 0, 1e6)
    check_number("beta", problem.beta, 1e-4, 1e3)
    check_number("target_beta", problem.target_beta, 1e-4, 1e3)
    check_number("weight_decay", problem.weight_decay, 0, 1e12)
    check_number("the target's mean square", problem.target.second_moment, 0, 1e8)
    target, prior = problem.target, exact_prior(problem, modes)
    if not prior and beyond(problem, SAMPLED, modes):
        prior_for(problem, modes)
    if problem.student.factored:
        problem.check_width(problem.d, 1e-6, math.inf if problem.plain else 8)
    _check_size(problem, own_side(problem) if prior is None else problem.token_law.d)
    _check_resolvable(problem)
    if prior not in (Tied, Direct):
        check_number("the target's mean square, for this theory,", target.second_moment, 1e-8)
    if modes:
        if not isinstance(target, Discrete):
            raise InputError(f"modes needs a target with a list of eigenvalues, not {target}")
        most = min(MAX_MODE_COORDINATES // len(Spectral(problem).shares), target.d - 2)
        check_integer(f"modes, at d = {target.d} and T = {problem.tokens},", modes, 0, most)
    return modes


def _check_size(problem: Problem, side: int | None) -> None:
    heads = max(
        check_integer(f"{name}, for the theory,", getattr(problem, name), 1, MAX_HEADS)
        for name in ("heads", "target_heads")
    )
    most = MAX_TOKENS
    while heads * len(head_patterns(problem, most)) > MAX_SCORES:
        most -= 1
    whose = "tokens" if most == MAX_TOKENS else f"tokens, for {heads} such head{'s' * (heads > 1)},"
    check_integer(whose, problem.tokens, 1, most)
    check_integer(
        "the dimension, where more than a spectrum depends on it,", side or 2, 2, MAX_SIDE
    )


def _check_resolvable(problem: Problem) -> None:
    """With plenty of clean data the scores err by about λ̃/(αββ0), and float64 must resolve that."""
    error = problem.penalty / (problem.alpha * problem.beta * problem.target_beta)
    error += math.sqrt(problem.noise)
    if problem.weight_decay and problem.alpha > 1 and error < _LEAST_ERROR:
        raise InputError(
            f"weight_decay = {problem.weight_decay:g} at alpha = {problem.alpha:g} and next to no "
            f"noise leaves a relative error below {_LEAST_ERROR:g}, which is lost to rounding; "
            "weight_decay=0 gives the limit"
        )


def check_accuracy(accuracy: float | None) -> float | None:
    return None if accuracy is None else check_number("accuracy", accuracy, 1e-9, 0.1)
