"""The frozen, validated description of one learning problem."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from hdattention.model.targets import Target
from hdattention.support.errors import InputError, check_choice, check_integer, check_number

MODELS = ("tied", "direct", "untied")
TASKS = ("seq2lab", "seq2seq")
MAX_TOKENS = 64


@dataclass(frozen=True)
class Problem:
    """One learning problem. The same object drives `solve` and `simulate`.

    Args:
        target: the law μ0 of the eigenvalues of S0.
        alpha: α = n/d², samples per squared dimension.
        weight_decay: λ. Zero means the limit from above, which only the theory can take.
        noise: Δ, the variance of the label noise on the diagonal scores.
        tokens: T, tokens in a sample.
        beta: β, the student's inverse temperature.
        target_beta: β0, the target's inverse temperature.
        width: κ = p/d, the student's width. The direct model has none and ignores it.
        model: "tied" (S = W Wᵀ/√(pd)), "direct" (S itself) or "untied" (S = U Vᵀ/√(pd)).
        task: "seq2lab" (fit the attention matrix) or "seq2seq" (fit the attended tokens).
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

    def __post_init__(self) -> None:
        if not isinstance(self.target, Target):
            raise InputError(
                "target must be a MarchenkoPastur, PowerLaw or Eigenvalues, "
                f"not a {type(self.target).__name__}"
            )
        checked = {
            "alpha": check_number("alpha", self.alpha, 0, above=True),
            "weight_decay": check_number("weight_decay", self.weight_decay, 0),
            "noise": check_number("noise", self.noise, 0),
            "tokens": check_integer("tokens", self.tokens, 2, MAX_TOKENS),
            "beta": check_number("beta", self.beta, 0, above=True),
            "target_beta": check_number("target_beta", self.target_beta, 0, above=True),
            "width": check_number("width", self.width, 0, above=True),
            "model": check_choice("model", self.model, MODELS),
            "task": check_choice("task", self.task, TASKS),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def replace(self, **changes: Any) -> "Problem":
        """A copy with some fields changed, validated again."""
        for name in changes:
            check_choice("a field of Problem", name, FIELDS)
        return dataclasses.replace(self, **changes)

    @property
    def penalty(self) -> float:
        """λ̃, the strength of the penalty on S. It is λ√κ for factors, and λ if direct."""
        return self.weight_decay * (1.0 if self.model == "direct" else self.width**0.5)

    @property
    def constraints(self) -> float:
        """(T² + T − 2)/2, the scores that one sample reveals, so that ᾱ = α · constraints."""
        return (self.tokens**2 + self.tokens - 2) / 2


FIELDS = tuple(field.name for field in dataclasses.fields(Problem))
