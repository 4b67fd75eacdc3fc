"""What is trained, apart from the data that it is trained on."""

from dataclasses import dataclass

from hdattention.model.losses import LOSSES, Loss, SampleLoss
from hdattention.model.losses.custom import Custom
from hdattention.model.penalties import Penalty
from hdattention.model.positions import Rotary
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
class Head:
    """A student with its loss and its penalty. It knows no target, no tokens and no dimension.

    The fields are those of `Problem`, which describes them. `students.make_student` turns a head
    and a dimension into the student that `model` names.
    """

    weight_decay: float
    model: str = "tied"
    width: float = 1.0
    heads: int = 1
    beta: float = 1.0
    loss: str | Loss = "square"
    task: str = "seq2lab"
    causal: bool = False
    rotary: Rotary | None = None
    regulariser: Penalty | None = None

    def __post_init__(self) -> None:
        settle(self, check_number, ["weight_decay"], 0)
        settle(self, check_number, ["beta", "width"], 0, above=True)
        settle(self, check_integer, ["heads"], 1, MAX_HEADS)
        settle(self, check_choice, ["task"], TASKS)
        settle(self, check_flag, ["causal"])
        if callable(self.loss):
            raise InputError("loss must be a name or a Loss: wrap the function as Loss(function)")
        if not isinstance(self.loss, Loss):
            settle(self, check_choice, ["loss"], LOSSES)
        if not isinstance(self.regulariser, Penalty | None):
            raise InputError(
                f"regulariser must be None or Penalty(function), not {shown(self.regulariser)}"
            )

    @property
    def plain(self) -> bool:
        """Whether the objective depends on the weights through S and their norm alone."""
        return self.rotary is None and self.regulariser is None

    @property
    def sample_loss(self) -> SampleLoss:
        """The loss, with its mask."""
        if isinstance(self.loss, Loss):
            return Custom(self.causal, loss=self.loss)
        return LOSSES[self.loss](self.causal)

    def check_tokens(self, tokens: int) -> None:
        """Refuse samples so short that their labels say nothing."""
        if self.sample_loss.revealed(tokens) == 0:
            raise InputError(
                f"tokens must be at least 2 for the loss {self.loss}, not 1: a softmax over one "
                "key reveals nothing, but loss='linear' takes one token"
            )
