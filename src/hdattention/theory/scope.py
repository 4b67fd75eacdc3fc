"""Which problems have a theory. One table drives the refusals, the tests and the manual."""

import math
from dataclasses import dataclass

from hdattention.model.losses import Loss
from hdattention.model.problem import Problem, check_problem
from hdattention.model.targets import Matrix
from hdattention.model.targets.discrete import Discrete
from hdattention.support.errors import InputError, check_integer, check_number
from hdattention.theory.priors import heads
from hdattention.theory.priors.base import Prior
from hdattention.theory.priors.direct import Direct
from hdattention.theory.priors.modes import Modes
from hdattention.theory.priors.tied import Tied
from hdattention.theory.priors.tokens import Covariance, Lengths
from hdattention.theory.priors.untied import MAX_SIDE, Untied

MAX_TOKENS = 12
MAX_MODE_COORDINATES = 60
MAX_COVARIANCE = 1024
ALPHA_RANGE = (1e-9, 1e12)
_LEAST_ERROR = 1e-10

# What can set a problem apart from the paper's, in the words of a refusal.
FEATURES = {
    "loss": "another built-in loss",
    "own loss": "a Loss of your own",
    "mask": "causal=True",
    "seq2seq": "task='seq2seq'",
    "length": "inputs that are 'sphere', 'rademacher' or 'student'",
    "covariance": "inputs with a covariance or from rows",
    "correlated": "inputs='correlated'",
    "modes": "modes",
    "heads": "several heads",
    "ridgeless": "weight_decay=0",
}


@dataclass(frozen=True)
class Theory:
    """A prior, and the features that it takes in any combination and at any width."""

    model: str
    prior: type[Prior]
    features: frozenset[str]


def _theory(model: str, prior: type[Prior], *features: str) -> Theory:
    return Theory(model, prior, frozenset(features))


# A problem gets the first that covers it.
THEORIES = (
    _theory("tied", Tied, "loss", "mask", "seq2seq", "ridgeless"),
    _theory("tied", Tied, "own loss", "mask"),
    _theory("tied", Lengths, "length", "loss", "own loss", "mask", "seq2seq"),
    _theory("tied", Covariance, "covariance", "length", "loss", "own loss", "mask"),
    _theory("tied", Modes, "modes", "loss", "own loss", "mask", "seq2seq"),
    _theory("tied", heads.Heads, "heads", "mask", "seq2seq"),
    _theory("direct", Direct, "loss", "mask", "seq2seq", "ridgeless"),
    _theory("direct", Direct, "own loss", "mask"),
    _theory("untied", Untied, "loss", "own loss", "mask", "seq2seq"),
)


def features(problem: Problem, modes: int = 0) -> set[str]:
    law = problem.token_law
    present = {
        "loss": problem.loss != "square" and not isinstance(problem.loss, Loss),
        "own loss": isinstance(problem.loss, Loss),
        "mask": problem.causal,
        "seq2seq": problem.task == "seq2seq",
        "length": law.spread != 0 and law.rows is None,
        "covariance": law.covariance is not None,
        "correlated": law.law == "correlated",
        "modes": modes > 0,
        "heads": problem.several_heads,
        "ridgeless": problem.weight_decay == 0,
    }
    return {name for name in FEATURES if present[name]}


def find_theory(problem: Problem, modes: int = 0) -> Theory | None:
    wanted = features(problem, modes)
    covering = (t for t in THEORIES if t.model == problem.model and wanted <= t.features)
    return next(covering, None)


def prior_for(problem: Problem, modes: int = 0) -> Prior:
    """The prior of a problem that `check_solvable` has passed."""
    theory = find_theory(problem, modes)
    if theory is None:
        raise InputError(_refusal(problem.model, features(problem, modes)))
    return theory.prior(problem, modes)


def check_solvable(problem: Problem, modes: int = 0) -> int:
    """Refuse at once what the solver cannot do, and return the number of modes to keep apart.

    The ranges are far wider than any real use.
    """
    check_problem(problem)
    modes = check_integer("modes", modes, 0, MAX_MODE_COORDINATES // 2)
    check_integer("tokens", problem.tokens, 1, MAX_TOKENS)
    check_number("alpha", problem.alpha, *ALPHA_RANGE)
    check_number("noise", problem.noise, 0, 1e6)
    check_number("beta", problem.beta, 1e-4, 1e3)
    check_number("target_beta", problem.target_beta, 1e-4, 1e3)
    check_number("weight_decay", problem.weight_decay, 0, 1e12)
    check_number("the target's mean square", problem.target.second_moment, 0, 1e8)
    target, prior = problem.target, prior_for(problem, modes)
    _check_resolvable(problem)
    if not isinstance(prior, Tied | Direct):
        check_number("the target's mean square, for this theory,", target.second_moment, 1e-8)
    if problem.token_law.d:
        check_integer("the dimension of inputs", problem.token_law.d, 2, MAX_COVARIANCE)
    if problem.model == "untied":
        check_integer("tokens, for an untied student,", problem.tokens, 2, MAX_TOKENS // 2)
        if isinstance(target, Matrix) and not target.semidefinite:
            check_integer("the side of a Matrix, for an untied student,", target.d, 2, 2 * MAX_SIDE)
    if problem.several_heads:
        for name in ("heads", "target_heads"):
            check_integer(f"{name}, for the theory,", getattr(problem, name), 1, heads.MAX_HEADS)
        check_integer("tokens, for several heads,", problem.tokens, 2, heads.MAX_TOKENS)
    if modes:
        if not isinstance(target, Discrete):
            raise InputError(f"modes needs a target with a list of eigenvalues, not {target}")
        most = min(MAX_MODE_COORDINATES // len(prior.shares), target.d - 2)
        check_integer(f"modes, at d = {target.d} and T = {problem.tokens},", modes, 0, most)
    return modes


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


def support_table() -> str:
    """The table as Markdown, as the manual has it."""
    columns = {"loss": "any built-in loss", "own loss": "your own loss", "mask": "mask"}
    columns |= {"seq2seq": "seq2seq", "ridgeless": "λ = 0"}
    rows = [["model", "with", *columns.values()], ["---", "---", *[":-:"] * len(columns)]]
    for theory in THEORIES:
        own = [name for name in FEATURES if name in theory.features - set(columns)]
        ticks = ["✓" if name in theory.features else "–" for name in columns]
        rows.append([theory.model, ", ".join(own) or "–", *ticks])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _refusal(model: str, wanted: set[str]) -> str:
    own = [theory.features for theory in THEORIES if theory.model == model]
    nearest = min(own, key=lambda covered: len(wanted - covered))
    others = {t.model for t in THEORIES if wanted <= t.features}
    text = f"model {model!r} with {_listed(wanted)} has no theory. It has one without "
    text += _listed(wanted - nearest)
    if others:
        text += f", and so has model {' or '.join(map(repr, sorted(others)))} with it"
    return text + ("" if "ridgeless" in wanted else "; simulate can still train it")


def _listed(names: set[str]) -> str:
    return " and ".join(words for name, words in FEATURES.items() if name in names)
