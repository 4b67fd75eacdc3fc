"""The commands solve, curve, simulate and sweep."""

from dataclasses import dataclass, fields
from typing import Annotated, Any

import hdattention as hd
from hdattention.cli import values
from hdattention.cli.command import (
    Axes,
    Command,
    Texts,
    Values,
    given,
    singles,
    text_option,
    values_option,
)
from hdattention.cli.options import (
    GridOptions,
    ProblemOptions,
    StoreOptions,
    TheoryOptions,
    TrainingOptions,
)
from hdattention.cli.output import Output
from hdattention.cli.parts import DEFAULT_KAPPA0, dimension_axis, problem_axes
from hdattention.jobs.grid import MAX_POINTS
from hdattention.model.problem import FIELDS
from hdattention.support.errors import InputError, check_integer

_TRAINING = [field.name for field in fields(TrainingOptions)]
_RUNNING = [field.name for field in fields(GridOptions)]
# The columns of a table for people. --json and --out have all.
_SETTINGS = ("target", "d", *FIELDS, "rotary_fraction")
_RESULTS = ("test_error", "validation_error", "train_loss", "mse", "m", "q", "rank")


@dataclass(kw_only=True)
class Solve(Command, StoreOptions, TheoryOptions, ProblemOptions):
    """Predict the errors of one problem from the theory."""

    def run(self, output: Output) -> bool:
        hint = "; curve takes several"
        setting = singles(_theory_axes(self), hint)
        options = singles(given(self, ["accuracy", "store"]) | _modes_axis(self), hint)
        searched = [name for name in ("width", "weight_decay") if setting.get(name) == "best"]
        for name in searched:
            setting[name] = 1.0  # a search ignores the problem's own value
        problem = hd.Problem(**setting)
        if searched == ["width", "weight_decay"]:
            solution = hd.best_width(problem, weight_decay="best", **options)
        elif searched == ["width"]:
            solution = hd.best_width(problem, **options)
        elif searched == ["weight_decay"]:
            solution = hd.best_weight_decay(problem, **options)
        else:
            solution = hd.solve(problem, **options)
        output.point(solution.problem.columns() | singles(_modes_axis(self)), solution.row())
        return True


@dataclass(kw_only=True)
class Curve(Command, GridOptions, TheoryOptions, ProblemOptions):
    """Predict the errors on a grid, such as a learning curve along --alpha."""

    def run(self, output: Output) -> bool:
        axes = _theory_axes(self) | _modes_axis(self)
        options = singles(given(self, ["accuracy", *_RUNNING]))
        table = hd.learning_curve(_placeholder(), **options, **_grid(axes))
        output.table(table, [*_SETTINGS, *_modes_axis(self)], _RESULTS)
        return bool(table["error"].isna().all())


@dataclass(kw_only=True)
class Simulate(Command, StoreOptions, TrainingOptions, ProblemOptions):
    """Train one student."""

    seed: Annotated[
        Values, values_option("Training", "N", "Fixes the target and the data. The default is 0.")
    ] = None

    def run(self, output: Output) -> bool:
        from hdattention.api.runs import LARGE_ARRAYS, ended_well

        hint = "; sweep takes several"
        problem = hd.Problem(**singles(problem_axes(self), hint))
        options = dimension_axis(self) | given(self, ["seed", "store", *_TRAINING])
        run = hd.simulate(problem, **singles(options, hint))
        setting = run.problem.columns() | {"optimizer": run.options.optimizer}
        arrays = {name: array for name, array in run.arrays().items() if name not in LARGE_ARRAYS}
        output.point(setting, run.row() | arrays)
        return ended_well(run.status)


@dataclass(kw_only=True)
class Sweep(Command, GridOptions, TrainingOptions, ProblemOptions):
    """Train on every point of a grid, on all cores or on a cluster."""

    seeds: Annotated[
        Texts,
        text_option(
            "Training",
            "N",
            "How many seeds, from 0 on; or which, as 3,5 or 4..7. The default is 1.",
        ),
    ] = None
    validation: Annotated[
        Values,
        values_option("Training", "N", "Also give the mean loss on this many further samples."),
    ] = None

    def run(self, output: Output) -> bool:
        from hdattention.api.runs import ended_well

        training = given(self, _TRAINING)
        axes = problem_axes(self) | training | dimension_axis(self)
        options = singles(given(self, ["validation", *_RUNNING]))
        table = hd.sweep(_placeholder(), seeds=self._seeds(), **options, **_grid(axes))
        winner = ["started"] if self.heads else []  # several heads have two starts
        output.table(table, [*_SETTINGS, *training, "seed"], [*_RESULTS, *winner, "status"])
        return "status" in table and all(map(ended_well, table["status"]))

    def _seeds(self) -> list[Any]:
        texts = self.seeds or ["1"]
        seeds = values.parse("seeds", texts)
        if len(texts) == 1 and texts[0].isdecimal():
            return list(range(check_integer("seeds (as a count)", seeds[0], 1, MAX_POINTS)))
        return seeds


def _theory_axes(options: ProblemOptions) -> Axes:
    """The theory is the limit of large d, so a --d that it ignored would mislead."""
    axes = problem_axes(options)
    target, inputs = axes["target"][0], axes.get("inputs", [None])[0]
    own = target.d or getattr(inputs, "d", None)
    for d in dimension_axis(options).get("d", []):
        if own is None:
            raise InputError(f"d goes with --gamma; leave out {d!r}, as the theory takes d → ∞")
        if d != own:
            raise InputError(f"d must be {own}, the problem's own dimension, not {d!r}")
    return axes


def _modes_axis(options: TheoryOptions) -> Axes:
    """Nothing for auto, which is the library's default."""
    return {} if options.modes == ["auto"] else given(options, ["modes"])


def _grid(axes: Axes) -> dict[str, Any]:
    """The axes as a grid takes them, with α last: it changes fastest, so a curve's rows adjoin."""
    names = [*(name for name in axes if name != "alpha"), "alpha"]
    return {name: axes[name] if len(axes[name]) > 1 else axes[name][0] for name in names}


def _placeholder() -> hd.Problem:
    """Supplies the defaults of a grid, whose axes always replace these three fields."""
    return hd.Problem(hd.MarchenkoPastur(DEFAULT_KAPPA0), alpha=1.0, weight_decay=1.0)
