"""How a problem is trained, apart from what the problem is."""

import re
from dataclasses import dataclass, fields

from hdattention.support.errors import (
    InputError,
    check_choice,
    check_integer,
    check_number,
    settle,
    shown,
)

STARTS = ("auto", "random", "target")
DEFAULT_TOL = 0.01
MAX_SEED = 2**63 - 1
MAX_STEPS = 10**7
MAX_SAMPLES = 10**9

# The defaults that `simulate` documents. Adam's rate is the paper's, and L-BFGS has none.
_STEPS = {"lbfgs": 5000, "adam": 2000, "gd": 2000, "sgd": 2000, "amp": 2000}
_RATES = {"adam": 0.1, "gd": 0.02, "sgd": 0.02, "amp": 0.7}
_BATCH_SIZE = 1024
OPTIMIZERS = tuple(_STEPS)


@dataclass(frozen=True)
class Options:
    """The settings of one run, as `simulate` describes them. None leaves one to the optimiser."""

    optimizer: str = "lbfgs"
    init_seed: int | None = None
    init_scale: float | None = None
    tol: float = DEFAULT_TOL
    record: bool | int = False
    device: str = "cpu"
    max_steps: int | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    start: str = "auto"

    def __post_init__(self) -> None:
        settle(self, check_choice, ["optimizer"], OPTIMIZERS)
        settle(self, check_number, ["tol"], 0, 1, above=True)
        settle(self, check_choice, ["start"], STARTS)
        if self.init_seed is not None:
            settle(self, check_integer, ["init_seed"], 0, MAX_SEED)
        if self.init_scale is not None:
            settle(self, check_number, ["init_scale"], 1e-12, 1e3)
        if self.max_steps is not None:
            settle(self, check_integer, ["max_steps"], 1, MAX_STEPS)
        if self.batch_size is not None:
            settle(self, check_integer, ["batch_size"], 1, MAX_SAMPLES)
        if not isinstance(self.record, bool):
            settle(self, check_integer, ["record"], 0, MAX_STEPS)
        if self.optimizer == "amp":
            self._check_for_amp()
        if self.learning_rate is not None:
            settle(self, check_number, ["learning_rate"], 0, 1e3, above=True)
            if self.optimizer == "lbfgs":
                raise InputError("learning_rate is for adam, gd, sgd and amp, not for lbfgs")
        if self.batch_size is not None and self.optimizer != "sgd":
            raise InputError(f"batch_size is for sgd, not for {self.optimizer}")
        if not (isinstance(self.device, str) and re.fullmatch(r"[a-z]+(:\d+)?", self.device)):
            raise InputError(
                f"device must be cpu or a name such as cuda:0, not {shown(self.device)}"
            )

    def _check_for_amp(self) -> None:
        if self.learning_rate is not None:
            check_number("learning_rate for amp", self.learning_rate, 0, 1, above=True)
        check_choice("device for amp", self.device, ("cpu",))
        if self.describes_start or self.start == "target":
            raise InputError(
                "init_seed, init_scale and start are not for amp, which starts at S = 0"
            )

    @property
    def steps(self) -> int:
        """`max_steps`, or its default."""
        return self.max_steps or _STEPS[self.optimizer]

    @property
    def rate(self) -> float:
        """`learning_rate`, or its default."""
        return self.learning_rate or _RATES[self.optimizer]

    @property
    def batch(self) -> int:
        """`batch_size`, or its default."""
        return self.batch_size or _BATCH_SIZE

    @property
    def online(self) -> bool:
        """Whether each step takes fresh samples, so that there is no training set."""
        return self.optimizer == "sgd"

    @property
    def describes_start(self) -> bool:
        """Whether the caller has chosen the random weights, by their seed or by their size."""
        return self.init_seed is not None or self.init_scale is not None


OPTIONS = tuple(field.name for field in fields(Options))
