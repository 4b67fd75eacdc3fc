"""The frozen, validated description of one learning problem."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from hdattention.model.losses import LOSSES, Loss, SampleLoss
from hdattention.model.losses.custom import Custom
from hdattention.model.penalties import Penalty
from hdattention.model.positions import Rotary
from hdattention.model.students import STUDENTS, Student
from hdattention.model.targets import Matrix, Target
from hdattention.model.tokens import MAX_TOKENS, Tokens
from hdattention.support.errors import (
    InputError,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    settle,
    shown,
)

TASKS = ("seq2lab", "seq2seq")
MAX_HEADS = 8


@dataclass(frozen=True)
class Problem:
    """One learning problem. The same object drives `solve` and `simulate`.

    Args:
        target: S0, or the law μ0 of its eigenvalues.
        alpha: α = n/d², samples per squared dimension.
        weight_decay: λ. Zero means the limit from above, which only the theory can take.
        noise: Δ, the variance of the label noise on the diagonal scores.
        tokens: T, tokens in a sample. A softmax needs two.
        beta: β, the student's inverse temperature.
        target_beta: β0, the target's inverse temperature.
        width: κ = p/d, the student's width. The direct model has none and ignores it.
        model: "tied" (S = W Wᵀ/√(pd)), "direct" (S itself) or "untied" (S = U Vᵀ/√(pd)).
        task: "seq2lab" (fit the attention matrix) or "seq2seq" (fit the attended tokens). The
            cross-entropy and a `Loss` compare the matrices that attended tokens determine, so for
            them the task changes what a layer outputs, and no error.
        loss: "square" or "cross_entropy" between attention matrices, "linear" (the squared error
            of the logits), or a `Loss`. The test error is the mean of this loss.
        causal: whether keys after the query are hidden, in target and student.
        inputs: the law of the tokens, as a `Tokens` or the name of its law.
        heads: the student's heads. It outputs the mean of their attention matrices.
        target_heads: the target's heads: independent draws, each with its own label noise.
        rotary: rotary positions, as a `Rotary` or its base. The target must have factors.
        regulariser: a `Penalty` that λ multiplies, in place of weight decay.
    """

    target: Target
    alpha: float
    weight_decay: float
    noise: float = 0.0
    tokens: int = 2
    beta: float = 1.0
    target_beta: float = 1.0
    width: float = 1.0
    model: str = "tied"
    task: str = "seq2lab"
    loss: str | Loss = "square"
    causal: bool = False
    inputs: str | Tokens = "gaussian"
    heads: int = 1
    target_heads: int = 1
    rotary: Any = None
    regulariser: Penalty | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.target, Target):
            raise InputError(
                "target must be a MarchenkoPastur, PowerLaw, Eigenvalues, Product or Matrix, "
                f"not a {type(self.target).__name__}"
            )
        if callable(self.loss):
            raise InputError("loss must be a name or a Loss: wrap the function as Loss(function)")
        if not isinstance(self.regulariser, Penalty | None):
            raise InputError(
                f"regulariser must be None or Penalty(function), not {shown(self.regulariser)}"
            )
        law = self.token_law
        settle(self, check_number, ["alpha", "beta", "target_beta", "width"], 0, above=True)
        settle(self, check_number, ["weight_decay", "noise"], 0)
        settle(self, check_integer, ["tokens"], 1, MAX_TOKENS)
        settle(self, check_integer, ["heads", "target_heads"], 1, MAX_HEADS)
        settle(self, check_choice, ["model"], STUDENTS)
        settle(self, check_choice, ["task"], TASKS)
        settle(self, check_flag, ["causal"])
        if not isinstance(self.loss, Loss):
            settle(self, check_choice, ["loss"], LOSSES)
        if not isinstance(self.rotary, Rotary | None):
            vars(self)["rotary"] = Rotary(self.rotary)
        vars(self)["inputs"] = law.law if law.label == law.law else law
        self._check_parts_fit()

    def _check_parts_fit(self) -> None:
        if self.sample_loss.revealed(self.tokens) == 0:
            raise InputError(
                f"tokens must be at least 2 for the loss {self.loss}, not 1: a softmax over one "
                "key reveals nothing, but loss='linear' takes one token"
            )
        if self.target_heads > 1 and isinstance(self.target, Matrix):
            raise InputError("target_heads must be 1 for a Matrix, whose draws are all the same")
        if self.student.symmetric and not self.target.semidefinite:
            raise InputError(
                f"model must be untied for the target {self.target}, which is not symmetric and "
                f"positive semidefinite, not {self.model!r}"
            )
        if self.rotary and not self.student.factored:
            raise InputError(
                f"model must have queries and keys for rotary positions to turn, which "
                f"{self.model!r} has not"
            )
        if self.rotary and not self.target.factored:
            raise InputError(
                f"target must have factors for rotary positions to turn, which {self.target} has "
                "not; use MarchenkoPastur, Product or Matrix.from_factors"
            )
        if self.rotary and self.student.symmetric and self.target.sides > 1:
            raise InputError(
                f"model must be untied to turn two different factors, not {self.model!r}"
            )
        self.token_law.correlation(self.tokens)
        own, given = self.target.d, self.token_law.d
        if own and given and own != given:
            raise InputError(
                f"inputs must have dimension {own}, the target's own, not a covariance of size "
                f"{given}"
            )

    def replace(self, **changes: Any) -> "Problem":
        """A copy with some fields changed, validated again."""
        for name in changes:
            check_choice("a field of Problem", name, FIELDS)
        return dataclasses.replace(self, **changes)

    @property
    def penalty(self) -> float:
        """λ̃, the strength of the penalty on S. It is λ√κ for factors, and λ if direct."""
        return self.weight_decay * (self.kappa**0.5 if self.student.factored else 1.0)

    @property
    def kappa(self) -> float:
        """The width, in whole columns if the problem fixes d."""
        return round(self.width * d) / d if (d := self.d) and self.width < 1e6 else self.width

    @property
    def plain(self) -> bool:
        """Whether the objective depends on the weights through S and their norm alone."""
        return self.rotary is None and self.regulariser is None

    @property
    def student(self) -> type[Student]:
        return STUDENTS[self.model]

    @property
    def constraints(self) -> float:
        """The scores of a symmetric S that one sample reveals, so that ᾱ = α · constraints.

        They are (T² + T − 2)/2 for a softmax, T(T − 1)/2 for a causal one, and else T(T + 1)/2.
        """
        return float(self.sample_loss.revealed(self.tokens))

    @property
    def sample_loss(self) -> SampleLoss:
        """The loss, with its mask."""
        if isinstance(self.loss, Loss):
            return Custom(self.causal, loss=self.loss)
        return LOSSES[self.loss](self.causal)

    @property
    def token_law(self) -> Tokens:
        return self.inputs if isinstance(self.inputs, Tokens) else Tokens(self.inputs)

    @property
    def several_heads(self) -> bool:
        return max(self.heads, self.target_heads) > 1

    @property
    def d(self) -> int | None:
        """The dimension that the target or the tokens fix, if either does."""
        return self.target.d or self.token_law.d

    def dimension(self, d: object, most: int) -> int:
        """`d`, or the problem's own, if the target has a column at it."""
        if d is None and self.d is None:
            raise InputError(f"d must be given, since the target {self.target} has no dimension")
        d = check_integer("d", self.d if d is None else d, 2, most)
        if self.d not in (None, d):
            whose = "target's" if self.target.d else "tokens'"
            raise InputError(f"d must be {self.d}, the {whose} own dimension, not {d}")
        if self.target.d is None and round(self.target.rank * d) < 1:
            raise InputError(f"d = {d} leaves no column for the target {self.target}")
        return d

    def check_width(self, d: int | None, least: float, most: float) -> None:
        """Refuse a width outside this range, or one that leaves the student no column at `d`."""
        check_number("width", self.width, least, most)
        if d and self.student.factored and self.width * d <= 0.5:
            raise InputError(f"width = {self.width:g} leaves no column at d = {d}; p is width · d")

    def columns(self) -> dict[str, Any]:
        """Every field as JSON scalars, which tell this problem from all others."""
        row: dict[str, Any] = self.target.columns()
        if self.target.name:
            row |= {"target": self.target.name, "target_id": row["target"]}
        row |= {"d": self.d} if self.d else {}
        row |= {name: getattr(self, name) for name in FIELDS[1:-2]}
        if self.rotary:
            row |= {"rotary": self.rotary.base, "rotary_fraction": self.rotary.fraction}
        if self.regulariser:
            row["regulariser"] = str(self.regulariser)
        row |= {"loss": str(self.loss), "inputs": self.token_law.label}
        return row | self.fingerprints()

    @property
    def has_own_code(self) -> bool:
        return isinstance(self.loss, Loss) or self.regulariser is not None

    def fingerprints(self) -> dict[str, str]:
        """A hash of each function of the reader's own. One that cannot be used is refused."""
        hashes = {}
        if isinstance(loss := self.sample_loss, Custom):
            hashes["loss_id"] = loss.fingerprint(self.tokens)
        if self.regulariser:
            weights = len(self.student.names), self.d, self.width if self.student.factored else 1
            hashes["regulariser_id"] = self.regulariser.fingerprint(*weights)
        return hashes


FIELDS = tuple(field.name for field in dataclasses.fields(Problem))


def check_problem(problem: object) -> Problem:
    """Return `problem` if it is one, and if the reader's own functions can be used."""
    if not isinstance(problem, Problem):
        raise InputError(f"problem must be a Problem, not a {type(problem).__name__}")
    problem.fingerprints()
    return problem
