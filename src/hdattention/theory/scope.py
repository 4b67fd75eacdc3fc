"""What each theory accepts. A problem gets an exact prior if one takes it, else the sampled."""

import dataclasses
from collections.abc import Collection

from hdattention.model.losses import Loss
from hdattention.model.problem import FIELDS, Problem
from hdattention.support.errors import InputError
from hdattention.theory.exact.direct import DirectPrior
from hdattention.theory.exact.modes import ModesPrior
from hdattention.theory.exact.prior import ExactPrior
from hdattention.theory.exact.tied import TiedPrior
from hdattention.theory.exact.tokens import CovariancePrior, LengthsPrior

# The *features* that can set a problem apart from the paper's, in the words of a refusal.
LOSS, OWN_LOSS, MASK = "another built-in loss", "a Loss of your own", "causal=True"
SEQ2SEQ, HEADS, MODES, RIDGELESS = "task='seq2seq'", "several heads", "modes", "weight_decay=0"
LENGTH = "inputs that are 'sphere', 'rademacher' or 'student'"
COVARIANCE, POSITIONS = "inputs with a covariance or from rows", "inputs with positions"
SEQUENCES = "inputs that are sequences, or rows with a mean"

CHANNEL = {LOSS, OWN_LOSS, MASK, SEQ2SEQ}  # these change the channel alone
PAPER = {LOSS, MASK, SEQ2SEQ, RIDGELESS}  # at λ = 0, a loss must be least where it fits the label
SAMPLED = {*CHANNEL, LENGTH, COVARIANCE, POSITIONS, SEQUENCES, HEADS, "rotary", "regulariser"}
# For each `closed_form` of a student, its priors and what each accepts. The first that does serves.
EXACT: dict[str | None, list[tuple[type[ExactPrior], set[str]]]] = {
    "threshold": [
        (TiedPrior, PAPER),
        (TiedPrior, CHANNEL),
        (LengthsPrior, {*CHANNEL, LENGTH}),
        (CovariancePrior, {*CHANNEL, LENGTH, COVARIANCE}),
        (ModesPrior, {*CHANNEL, MODES}),
        (ModesPrior, {*PAPER, MODES}),
    ],
    "shrink": [(DirectPrior, PAPER), (DirectPrior, CHANNEL)],
}
# Any field of `Problem` after these that is set is a feature too, so that no theory can ignore it.
_LATER_FIELDS = dataclasses.fields(Problem)[FIELDS.index("target_heads") + 1 :]


def features(problem: Problem, modes: int = 0) -> list[str]:
    law, own_loss = problem.token_law, isinstance(problem.loss, Loss)
    present = {
        LOSS: problem.loss != "square" and not own_loss,
        OWN_LOSS: own_loss,
        MASK: problem.causal,
        SEQ2SEQ: problem.task == "seq2seq",
        LENGTH: law.spread != 0 and law.rows is None,
        COVARIANCE: law.covariance is not None,
        POSITIONS: law.positions is not None and law.is_separable,
        SEQUENCES: not law.is_separable,
        MODES: modes > 0,
        HEADS: problem.several_heads,
        RIDGELESS: problem.weight_decay == 0,
    }
    for field in _LATER_FIELDS:
        present[field.name] = getattr(problem, field.name) != field.default
    return [name for name, found in present.items() if found]


def beyond(problem: Problem, accepted: Collection[str], modes: int = 0) -> list[str]:
    """The features of `problem` that are not among those `accepted`."""
    return [name for name in features(problem, modes) if name not in accepted]


def exact_prior(problem: Problem, modes: int = 0) -> type[ExactPrior] | None:
    """The class of the exact prior that takes `problem`, if one does."""
    wanted = set(features(problem, modes))
    for prior, accepted in EXACT.get(problem.student.closed_form, []):
        if wanted <= accepted:
            return prior
    return None


def prior_for(problem: Problem, modes: int = 0) -> ExactPrior:
    """The exact prior of a problem, or a refusal that says what stands in its way."""
    prior = exact_prior(problem, modes)
    if prior is None:
        raise no_theory(problem, modes)
    return ModesPrior(problem, modes) if modes else prior(problem)


def no_theory(problem: Problem, modes: int) -> InputError:
    """A refusal that names what to leave out."""
    wanted = features(problem, modes)
    text = f"model {problem.model!r} with {' and '.join(wanted)} has no theory"
    only_exact = [name for name in (MODES, RIDGELESS) if name in wanted]
    if only_exact:
        text += f"; it has one without {' and '.join(only_exact)}"
    for _, accepted in EXACT.get(problem.student.closed_form, []):
        if not only_exact or only_exact[0] in accepted:
            text += f", or without {' and '.join(beyond(problem, accepted, modes))}"
            break
    return InputError(text)
