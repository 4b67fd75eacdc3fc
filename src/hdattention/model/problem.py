"""The frozen, validated description of one learning problem."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hdattention.model import students
from hdattention.model.covariances import MAX_TOKENS
from hdattention.model.head import MAX_HEADS, Head
from hdattention.model.losses import Loss, SampleLoss
from hdattention.model.penalties import Penalty
from hdattention.model.positions import as_rotary
from hdattention.model.targets import Matrix, Target
from hdattention.model.tokens import Tokens
from hdattention.support.errors import InputError, check_choice, check_integer, check_number, settle

_HEAD_FIELDS = tuple(field.name for field in dataclasses.fields(Head))
_DESCRIBED_APART = ("target", "rotary", "regulariser")  # these have columns of their own making
_UNROUNDED_WIDTH = 1e6  # from here on one column changes nothing, and width · d could overflow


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
    rotary: Any = None  # a number is taken, and is a `Rotary` from then on
    regulariser: Penalty | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.target, Target):
            raise InputError(
                "target must be a MarchenkoPastur, PowerLaw, Eigenvalues, Product or Matrix, "
                f"not a {type(self.target).__name__}"
            )
        settle(self, check_number, ["alpha", "target_beta"], 0, above=True)
        settle(self, check_number, ["noise"], 0)
        settle(self, check_integer, ["tokens"], 1, MAX_TOKENS)
        settle(self, check_integer, ["target_heads"], 1, MAX_HEADS)
        # Equal problems are spelled alike. The head checks its own fields.
        law = self.token_law
        vars(self)["inputs"] = law.law if law.label == law.law else law
        vars(self)["rotary"] = as_rotary(self.rotary)
        vars(self).update(vars(self.head))
        self._check_parts_fit()

    def _check_parts_fit(self) -> None:
        self.head.check_tokens(self.tokens)
        if self.target_heads > 1 and isinstance(self.target, Matrix):
            raise InputError("target_heads must be 1 for a Matrix, whose draws are all the same")
        if self.student.symmetric and not self.target.semidefinite:
            raise InputError(
                f"model must be untied for the target {self.target}, which is not symmetric and "
                f"positive semidefinite, not {self.model!r}"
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
        self.token_law.correlation(self.tokens)  # this refuses positions for another T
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

    @cached_property
    def head(self) -> Head:
        """The fields that describe what is trained, without the target and the data."""
        return Head(**{name: getattr(self, name) for name in _HEAD_FIELDS})

    @property
    def penalty(self) -> float:
        """λ̃, the strength of the penalty on S. It is λ√κ for factors, and λ if direct."""
        return self.weight_decay * (self.kappa**0.5 if self.student.factored else 1.0)

    @property
    def kappa(self) -> float:
        """The width, in whole columns if the problem fixes d."""
        d = self.d
        if d is None or self.width >= _UNROUNDED_WIDTH:
            return self.width
        return round(self.width * d) / d

    @property
    def plain(self) -> bool:
        """Whether the objective depends on the weights through S and their norm alone."""
        return self.head.plain

    @property
    def student(self) -> type[students.Student]:
        return students.student_class(self.head)

    @property
    def constraints(self) -> float:
        """The scores of a symmetric S that one sample reveals, so that ᾱ = α · constraints.

        They are (T² + T − 2)/2 for a softmax, T(T − 1)/2 for a causal one, and else T(T + 1)/2.
        """
        return float(self.sample_loss.revealed(self.tokens))

    @property
    def sample_loss(self) -> SampleLoss:
        """The loss, with its mask."""
        return self.head.sample_loss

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
        students.check_width(self.head, d, least, most)

    def columns(self) -> dict[str, str | float]:
        """Every field as JSON scalars, which tell this problem from all others."""
        row = self.target.columns()
        if self.target.name:
            row |= {"target": self.target.name, "target_id": row["target"]}
        if self.d:
            row["d"] = self.d
        row |= {name: getattr(self, name) for name in FIELDS if name not in _DESCRIBED_APART}
        if self.rotary:
            row |= {"rotary": self.rotary.base, "rotary_fraction": self.rotary.fraction}
        if self.regulariser:
            row["regulariser"] = str(self.regulariser)
        row |= {"loss": str(self.loss), "inputs": self.token_law.label}
        row |= self.fingerprints()
        return row

    @property
    def has_own_code(self) -> bool:
        return isinstance(self.loss, Loss) or self.regulariser is not None

    def fingerprints(self) -> dict[str, str]:
        """A hash of each function of the reader's own. One that cannot be used is refused."""
        return students.fingerprints(self.head, self.tokens, self.d)


FIELDS = tuple(field.name for field in dataclasses.fields(Problem))


def check_problem(problem: object) -> Problem:
    """Return `problem` if it is one, and if the reader's own functions can be used."""
    if not isinstance(problem, Problem):
        raise InputError(f"problem must be a Problem, not a {type(problem).__name__}")
    problem.fingerprints()
    return problem
