"""How a problem is trained, apart from what the problem is."""

import re
from dataclasses import dataclass
from typing import Any

from hdattention.model.tokens import Tokens
from hdattention.support.errors import (
    InputError,
    check_choice,
    check_integer,
    check_number,
    settle,
    shown,
)

OPTIMIZERS = ("lbfgs", "adam", "gd", "sgd", "amp")
STARTS = ("random", "target")
DEFAULT_TOL = 0.01
MAX_SEED = 2**63 - 1
MAX_STEPS = 10**7
_STEPS = {"lbfgs": 5000}
_RATES = {"adam": 0.1, "amp": 0.7}
_OPTIONAL: dict[str, Any] = {
    "batch_size": (check_integer, 1, 10**9),
    "init_seed": (check_integer, 0, MAX_SEED),
    "init_scale": (check_number, 1e-12, 1e3),
    "max_steps": (check_integer, 1, MAX_STEPS),
}


@dataclass(frozen=True)
class Options:
    """The settings of one run, as `simulate` describes them. None leaves one to the optimiser."""

    optimizer: str = "lbfgs"
    init_seed: int | None = None
    init_scale: float | None = None
    tol: float = DEFAULT_TOL
    inputs: str | Tokens | None = None
    record: bool | int = False
    device: str = "cpu"
    max_steps: int | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    start: str = "random"

    def __post_init__(self) -> None:
        settle(self, check_choice, ["optimizer"], OPTIMIZERS)
        settle(self, check_number, ["tol"], 0, 1, above=True)
        settle(self, check_choice, ["start"], STARTS)
        for name, (check, *limits) in _OPTIONAL.items():
            if getattr(self, name) is not None:
                settle(self, check, [name], *limits)
        if not isinstance(self.inputs, Tokens | None):
            vars(self)["inputs"] = Tokens(self.inputs).law
        if not isinstance(self.record, bool):
            settle(self, check_integer, ["record"], 0, MAX_STEPS)
        optimizer = self.optimizer
        if self.batch_size and optimizer != "sgd":
            raise InputError(f"batch_size is for sgd, not for {optimizer}")
        if self.learning_rate is not None:
            if optimizer == "amp":
                check_number("learning_rate for amp", self.learning_rate, 0, 1, above=True)
            settle(self, check_number, ["learning_rate"], 0, 1e3, above=True)
            if optimizer == "lbfgs":
                raise InputError("learning_rate is for adam, gd, sgd and amp, not for lbfgs")
        if optimizer == "amp":
            check_choice("device for amp", self.device, ("cpu",))
            if (self.init_seed, self.init_scale, self.start) != (None, None, "random"):
                raise InputError(
                    "init_seed, init_scale and start are not for amp, which starts at S = 0"
                )
        if not (isinstance(self.device, str) and re.fullmatch(r"[a-z]+(:\d+)?", self.device)):
            raise InputError(
                f"device must be cpu or a name such as cuda:0, not {shown(self.device)}"
            )

    @property
    def steps(self) -> int:
        """`max_steps`, or its default."""
        return self.max_steps or _STEPS.get(self.optimizer, 2000)

    @property
    def rate(self) -> float:
        """`learning_rate`, or its default."""
        return self.learning_rate or _RATES.get(self.optimizer, 0.02)

    @property
    def batch(self) -> int:
        """`batch_size`, or its default."""
        return self.batch_size or 1024

    @property
    def online(self) -> bool:
        """Whether each step takes fresh samples, so that there is no training set."""
        return self.optimizer == "sgd"
