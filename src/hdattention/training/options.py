"""How a problem is trained, apart from what the problem is."""

import re
from dataclasses import dataclass

from hdattention.support.errors import InputError, check_choice, check_integer, check_number

OPTIMIZERS = ("lbfgs", "adam", "gd", "amp")
INPUTS = ("gaussian", "rademacher", "student", "correlated")
DEFAULT_TOL = 0.01
MAX_SEED = 2**63 - 1
MAX_STEPS = 10**7


@dataclass(frozen=True)
class Options:
    """The settings of one training run. None leaves a setting to the optimiser.

    Args:
        optimizer: "lbfgs", "adam", "gd" (plain gradient descent) or "amp"; all are full batch.
        init_seed: draws another start on the same data. It also turns off the convex warm start
            that L-BFGS uses at small weight decay, which would bring all starts together.
        init_scale: the standard deviation of the entries of W at the start: 1 for Adam,
            otherwise about 0.5.
        tol: a run has converged if both numbers of its certificate are at most this. L-BFGS
            stops there; Adam and gradient descent go on to a quarter of it. The default
            settles the test error to about 0.2%.
        inputs: the law of the tokens, always of unit variance: "gaussian", "rademacher",
            "student" (Student's t with 5 degrees of freedom) or "correlated" (Gaussian, with
            correlation 0.3 between the same coordinate of any two tokens of a sample).
        record: True keeps a history of every step, and a number k of every k-th step.
        device: "cpu", or the name of a torch device.
        max_steps: the most steps to take: 5,000 for L-BFGS, and 2,000 for the others.
        learning_rate: for Adam (0.1), and for gradient descent (0.02), whose step on W is
            −learning_rate · ∇objective/α. For amp (0.7) it is the weight of the new value in
            each update, so 1 is undamped.
    """

    optimizer: str = "lbfgs"
    init_seed: int | None = None
    init_scale: float | None = None
    tol: float = DEFAULT_TOL
    inputs: str = "gaussian"
    record: bool | int = False
    device: str = "cpu"
    max_steps: int | None = None
    learning_rate: float | None = None

    def __post_init__(self) -> None:
        checked: dict[str, object] = {
            "optimizer": check_choice("optimizer", self.optimizer, OPTIMIZERS),
            "tol": check_number("tol", self.tol, 0, 1, above=True),
            "inputs": check_choice("inputs", self.inputs, INPUTS),
        }
        if not isinstance(self.record, bool):
            checked["record"] = check_integer("record", self.record, 0, MAX_STEPS)
        if self.init_seed is not None:
            checked["init_seed"] = check_integer("init_seed", self.init_seed, 0, MAX_SEED)
        if self.init_scale is not None:
            checked["init_scale"] = check_number("init_scale", self.init_scale, 1e-12, 1e3)
        if self.max_steps is not None:
            checked["max_steps"] = check_integer("max_steps", self.max_steps, 1, MAX_STEPS)
        if self.learning_rate is not None:
            checked["learning_rate"] = check_number(
                "learning_rate", self.learning_rate, 0, 1e3, above=True
            )
            if self.optimizer == "lbfgs":
                raise InputError("learning_rate is for adam, gd and amp, not for lbfgs")
            if self.optimizer == "amp":
                check_number("learning_rate for amp", self.learning_rate, 0, 1, above=True)
        if self.optimizer == "amp":
            check_choice("device for amp", self.device, ("cpu",))
            if (self.init_seed, self.init_scale) != (None, None):
                raise InputError("init_seed and init_scale are not for amp, which starts at S = 0")
        if not (isinstance(self.device, str) and re.fullmatch(r"[a-z]+(:\d+)?", self.device)):
            raise InputError(f"device must be cpu or a name such as cuda:0, not {self.device!r}")
        for name, value in checked.items():
            object.__setattr__(self, name, value)
