"""The commands solve, curve, simulate and sweep.

Numbers arrive as text, so that one check, the library's, judges every value.
"""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import hdattention as hd
from hdattention.cli import values
from hdattention.cli.values import Given, flag
from hdattention.experiments.running.grid import MAX_POINTS
from hdattention.experiments.runs import LARGE_ARRAYS, OPTIONS, ended_well
from hdattention.model.problem import FIELDS
from hdattention.support.errors import InputError, check_integer

if TYPE_CHECKING:
    from hdattention.cli.output import Output

# Each panel of the help gives its options' placeholders and texts.
Panels = dict[str, dict[str, tuple[str, str]]]
_PROBLEM: Panels = {
    "Target": {
        "kappa0": ("X", "A Marchenko–Pastur target of this rank over d. The default is 0.5."),
        "gamma": ("X", "A power-law target with this exponent. It needs --d."),
        "target_file": ("FILE", "Eigenvalues in text or .npy, or a symmetric matrix in .npy."),
        "d": ("N", "The dimension of a token. A target file supplies its own."),
    },
    "Problem": {
        "alpha": ("X", "α = n/d², samples per squared dimension."),
        "weight_decay": ("X", "λ. The theory also takes 0, the limit from above, and 'best'."),
        "noise": ("X", "Δ, the variance of the label noise. The default is 0."),
        "tokens": ("N", "T, tokens in a sample. The default is 2."),
        "beta": ("X", "β, the student's inverse temperature. The default is 1."),
        "target_beta": ("X", "β0, the target's inverse temperature. The default is 1."),
        "width": ("X", "κ = p/d, the student's width. The default is 1."),
        "model": ("NAME", "tied (the default), direct, or in training untied."),
        "task": ("NAME", "seq2lab (the default) or seq2seq."),
    },
}
_THEORY: Panels = {"Theory": {"accuracy": ("X", "The largest quadrature error to accept.")}}
_TRAINING = {
    "optimizer": ("NAME", "lbfgs (the default), adam, gd, sgd or amp."),
    "init_seed": ("N", "Draws another start on the same data."),
    "init_scale": ("X", "The standard deviation of the weights at the start."),
    "tol": ("X", "A run has converged once its certificate is at most this."),
    "inputs": ("NAME", "gaussian (the default), rademacher, student or correlated."),
    "record": ("K", "Keep every K-th step, for --json and --out."),
    "device": ("NAME", "cpu (the default), or a torch device."),
    "max_steps": ("N", "The most steps to take."),
    "learning_rate": ("X", "For adam, gd, sgd and amp (where 1 is undamped)."),
    "batch_size": ("N", "The fresh samples in a step of sgd. The default is 1024."),
    "start": ("NAME", "random (the default), or target."),
}
_SEED = {"seed": ("N", "Fixes the target and the data. The default is 0.")}
_SEEDS = {"seeds": ("N", "How many seeds, from 0 on; or which, as 3,5 or 4..7. The default is 1.")}
_GRID: Panels = {
    "Running": {
        "store": ("FOLDER", "Keeps what is finished, so that a rerun computes only the rest."),
        "scheduler": ("ADDRESS", "A Dask scheduler. The default is HDATTENTION_SCHEDULER."),
        "workers": ("N", "Processes on this machine. The default is all cores."),
    }
}
_REQUIRED = ("alpha", "weight_decay")
_VERBATIM = ("target_file", "store", "scheduler")
_SETTINGS = ("target", "d", *FIELDS[1:])
_RESULTS = ("test_error", "train_loss", "mse", "m", "q", "rank")


def register(app: typer.Typer) -> None:
    _add(app, solve, _PROBLEM | _THEORY)
    _add(app, curve, _PROBLEM | _THEORY | _GRID, values.SYNTAX)
    _add(app, simulate, _PROBLEM | {"Training": _SEED | _TRAINING})
    _add(app, sweep, _PROBLEM | {"Training": _SEEDS | _TRAINING} | _GRID, values.SYNTAX)


def solve(given: Given, output: "Output") -> bool:
    """Predict the errors of one problem from the theory."""
    _refuse_stray_d(given)
    single = _singles(given, list(given), "; curve takes several")
    best = single["weight_decay"] == "best"
    problem = _problem(single | ({"weight_decay": 1.0} if best else {}))
    solution = (hd.best_weight_decay if best else hd.solve)(
        problem, accuracy=single.get("accuracy")
    )
    output.point(solution.problem.columns(), solution.row())
    return True


def curve(given: Given, output: "Output") -> bool:
    """Predict the errors on a grid, such as a learning curve along --alpha."""
    _refuse_stray_d(given)
    singles = _singles(given, ["accuracy", "store", "scheduler", "workers"])
    table = hd.learning_curve(_placeholder(), **singles, **_axes(given))
    output.table(table, _SETTINGS, _RESULTS)
    return bool(table["error"].isna().all())


def simulate(given: Given, output: "Output") -> bool:
    """Train one student."""
    single = _singles(given, list(given), "; sweep takes several")
    run = hd.simulate(_problem(single), **{k: v for k, v in single.items() if k not in FIELDS})
    setting = run.problem.columns() | {"optimizer": run.options.optimizer}
    arrays = {name: array for name, array in run.arrays().items() if name not in LARGE_ARRAYS}
    output.point(setting, run.row() | arrays)
    return ended_well(run.status)


def sweep(given: Given, output: "Output") -> bool:
    """Train on every point of a grid, on all cores or on a cluster."""
    singles = _singles(given, ["store", "scheduler", "workers"])
    table = hd.sweep(_placeholder(), **singles, **_axes(given))
    settings = [*_SETTINGS, *(name for name in OPTIONS if name in given), "seed"]
    output.table(table, settings, (*_RESULTS, "status"))
    return "status" in table and all(map(ended_well, table["status"]))


def _add(
    app: typer.Typer, command: Callable[[Given, "Output"], bool], panels: Panels, epilog: str = ""
) -> None:
    """Register `command` with the options in `panels`. It returns whether all went well."""

    def run(as_json: bool, out: Path | None, **texts: list[str] | None) -> None:
        from hdattention.cli.output import Output

        with values.spelled_as_options(list(texts)):
            given = _read({name: text for name, text in texts.items() if text})
            if not command(given, Output(as_json, out)):
                raise typer.Exit(1)

    def parameter(name: str, kind: Any, default: Any, *flags: str, **about: Any) -> Any:
        annotation = Annotated[kind, typer.Option(*flags, show_default=False, **about)]
        keyword = inspect.Parameter.KEYWORD_ONLY
        return inspect.Parameter(name, keyword, default=default, annotation=annotation)

    parameters = [
        parameter(
            name,
            list[str] | None,
            inspect.Parameter.empty if name in _REQUIRED else None,
            flag(name),
            metavar=placeholder,
            help=text,
            rich_help_panel=panel,
        )
        for panel, options in panels.items()
        for name, (placeholder, text) in options.items()
    ]
    parameters += [
        parameter("as_json", bool, False, "--json", help="Print every result as JSON."),
        parameter("out", Path | None, None, metavar="FILE.csv", help="Write every result as CSV."),
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    app.command(command.__name__, help=command.__doc__, epilog=epilog)(run)


def _read(texts: dict[str, list[str]]) -> Given:
    given: Given = {k: v if k in _VERBATIM else values.parse(k, v) for k, v in texts.items()}
    if len(texts.get("seeds", [])) == 1 and texts["seeds"][0].isdecimal():
        count = check_integer("seeds (as a count)", given["seeds"][0], 1, MAX_POINTS)
        given["seeds"] = list(range(count))
    file = _singles(given, ["target_file"]).get("target_file")
    targets = values.take_targets(given, file)
    return {"target": targets} | given


def _singles(given: Given, names: list[str], hint: str = "") -> dict[str, Any]:
    """Take those of `names` that were given out of `given`. Each must have one value."""
    for name in names:
        if len(given.get(name, [])) > 1:
            option = "--kappa0, --gamma or --d" if name == "target" else name
            shown = ", ".join(map(str, given[name][:3])) + ", …" * (len(given[name]) > 3)
            raise InputError(f"{option} must be one value, not the list {shown}{hint}")
    return {name: given.pop(name)[0] for name in names if name in given}


def _axes(given: Given) -> dict[str, Any]:
    """The grid, with α changing faster than the other fields, so that a curve's rows adjoin."""
    names = [name for name in (*FIELDS, *OPTIONS, "d") if name in given]
    ordered = sorted(names, key=lambda name: name == "alpha")
    axes = {name: given[name] if len(given[name]) > 1 else given[name][0] for name in ordered}
    return axes | {name: given[name] for name in ["seeds"] if name in given}


def _refuse_stray_d(given: Given) -> None:
    """The theory is the limit of large d, so a --d that it ignored would mislead."""
    own = given["target"][0].d
    for d in given.pop("d", []):
        if own is None:
            raise InputError(f"d goes with --gamma; leave out {d!r}, as the theory takes d → ∞")
        if d != own:
            raise InputError(f"d must be {own}, the target's own dimension, not {d!r}")


def _problem(single: dict[str, Any]) -> hd.Problem:
    return hd.Problem(**{name: value for name, value in single.items() if name in FIELDS})


def _placeholder() -> hd.Problem:
    """Supplies the defaults of a grid, whose axes always replace these three fields."""
    return hd.Problem(hd.MarchenkoPastur(0.5), alpha=1.0, weight_decay=1.0)
