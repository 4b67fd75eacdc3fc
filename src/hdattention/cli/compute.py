"""The commands solve, curve, simulate, sweep and fit.

Numbers arrive as text, so that one check, the library's, judges every value.
"""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import hdattention as hd
from hdattention.cli import parts, values
from hdattention.cli.options import (
    FILES,
    FIT,
    GRID,
    POINT,
    PROBLEM,
    SEED,
    SEEDS,
    THEORY,
    TRAINING,
    VALIDATION,
    VERBATIM,
    Panels,
)
from hdattention.cli.values import Given, flag
from hdattention.jobs.grid import MAX_POINTS
from hdattention.model.problem import FIELDS
from hdattention.support.errors import InputError, check_integer

if TYPE_CHECKING:
    from hdattention.cli.output import Output

_SETTINGS = ("target", "d", *FIELDS[1:], "rotary_fraction")
_RESULTS = ("test_error", "validation_error", "train_loss", "mse", "m", "q", "rank")


def register(app: typer.Typer) -> None:
    _add(app, solve, PROBLEM | THEORY | POINT)
    _add(app, curve, PROBLEM | THEORY | GRID, values.SYNTAX)
    _add(app, simulate, PROBLEM | {"Training": SEED | TRAINING} | POINT)
    _add(app, sweep, PROBLEM | {"Training": SEEDS | TRAINING | VALIDATION} | GRID, values.SYNTAX)
    data = Annotated[Path, typer.Argument(help="A .npz file with x, (n, T, d), and labels.")]
    _add(app, fit, FIT, data=data)


def solve(given: Given, output: "Output") -> bool:
    """Predict the errors of one problem from the theory."""
    _refuse_stray_d(given)
    single = _singles(given, list(given), "; curve takes several")
    best = [name for name in ("width", "weight_decay") if single.get(name) == "best"]
    search = getattr(hd, f"best_{best[0]}") if best else hd.solve
    options: Any = _not_fields(single) | dict.fromkeys(best[1:], "best")
    solution = search(_problem(single | dict.fromkeys(best, 1.0)), **options)
    modes = {name: single[name] for name in ["modes"] if name in single}
    output.point(solution.problem.columns() | modes, solution.row())
    return True


def curve(given: Given, output: "Output") -> bool:
    """Predict the errors on a grid, such as a learning curve along --alpha."""
    _refuse_stray_d(given)
    singles = _singles(given, ["accuracy", "store", "scheduler", "workers"])
    table = hd.learning_curve(_placeholder(), **singles, **_axes(given))
    output.table(table, [*_SETTINGS, *given.keys() & {"modes"}], _RESULTS)
    return bool(table["error"].isna().all())


def simulate(given: Given, output: "Output") -> bool:
    """Train one student."""
    from hdattention.api.runs import LARGE_ARRAYS, ended_well

    single = _singles(given, list(given), "; sweep takes several")
    run = hd.simulate(_problem(single), **_not_fields(single))
    setting = run.problem.columns() | {"optimizer": run.options.optimizer}
    arrays = {name: array for name, array in run.arrays().items() if name not in LARGE_ARRAYS}
    output.point(setting, run.row() | arrays)
    return ended_well(run.status)


def sweep(given: Given, output: "Output") -> bool:
    """Train on every point of a grid, on all cores or on a cluster."""
    from hdattention.api.runs import ended_well

    singles = _singles(given, ["store", "scheduler", "workers", "validation"])
    table = hd.sweep(_placeholder(), **singles, **_axes(given))
    settings = [*_SETTINGS, *(name for name in TRAINING if name in given), "seed"]
    output.table(table, settings, (*_RESULTS, "status"))
    return "status" in table and all(map(ended_well, table["status"]))


def fit(given: Given, output: "Output", data: Path) -> bool:
    """Train one head on your own samples, and estimate its error without a test set."""
    from hdattention.cli.fit import fit_file

    del given["target"]
    decays = given.pop("weight_decay", ["best"])
    options = _singles(given, list(given))
    options["weight_decay"] = decays if len(decays) > 1 else decays[0]
    return fit_file(data, options, output)


def _add(
    app: typer.Typer,
    command: Callable[..., bool],
    panels: Panels,
    epilog: str = "",
    **arguments: Any,
) -> None:
    """Register `command` with the options in `panels`, and with annotated `arguments`.

    It returns whether all went well.
    """

    def run(as_json: bool, out: Path | None, **texts: Any) -> None:
        from hdattention.cli.output import Output

        positional = [texts.pop(name) for name in arguments]
        with values.spelled_as_options(list(texts)):
            given = _read({name: text for name, text in texts.items() if text})
            if not command(given, Output(as_json, out), *positional):
                raise typer.Exit(1)

    keyword = inspect.Parameter.KEYWORD_ONLY
    required = ("alpha", "weight_decay") if "Problem" in panels else ()

    def parameter(name: str, kind: Any, default: Any, *flags: str, **about: Any) -> Any:
        annotation = Annotated[kind, typer.Option(*flags, show_default=False, **about)]
        return inspect.Parameter(name, keyword, default=default, annotation=annotation)

    parameters = [
        parameter(
            name,
            list[str] | None if placeholder else bool,
            inspect.Parameter.empty if name in required else None if placeholder else False,
            flag(name),
            metavar=placeholder or None,
            help=text,
            rich_help_panel=panel,
        )
        for panel, options in panels.items()
        for name, (placeholder, text) in options.items()
    ]
    parameters += [
        *(inspect.Parameter(name, keyword, annotation=kind) for name, kind in arguments.items()),
        parameter("as_json", bool, False, "--json", help="Print every result as JSON."),
        parameter("out", Path | None, None, metavar="FILE.csv", help="Write every result as CSV."),
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    app.command(command.__name__, help=command.__doc__, epilog=epilog)(run)


def _read(texts: dict[str, Any]) -> Given:
    masks = [name == "causal" for name in ("no_causal", "causal") if texts.pop(name, False)]
    given: Given = {
        k: [v] if v is True else v if k in VERBATIM else values.parse(k, v)
        for k, v in texts.items()
    }
    given |= {"causal": masks} if masks else {}
    if len(texts.get("seeds", [])) == 1 and texts["seeds"][0].isdecimal():
        count = check_integer("seeds (as a count)", given["seeds"][0], 1, MAX_POINTS)
        given["seeds"] = list(range(count))
    words = _singles(given, [*FILES, "name"])
    made = parts.inputs(given, words) | parts.rotary(given)
    return {"target": parts.take_targets(given, words)} | given | made


def _singles(given: Given, names: list[str], hint: str = "") -> dict[str, Any]:
    """Take those of `names` that were given out of `given`. Each must have one value."""
    for name in names:
        if len(given.get(name, [])) > 1:
            option = "--kappa0, --product, --gamma or --d" if name == "target" else name
            shown = ", ".join(map(str, given[name][:3])) + ", …" * (len(given[name]) > 3)
            raise InputError(f"{option} must be one value, not the list {shown}{hint}")
    return {name: given.pop(name)[0] for name in names if name in given}


def _axes(given: Given) -> dict[str, Any]:
    """The grid, with α changing faster than the other fields, so that a curve's rows adjoin."""
    names = [name for name in (*FIELDS, *TRAINING, "modes", "d") if name in given]
    ordered = sorted(names, key=lambda name: name == "alpha")
    axes = {name: given[name] if len(given[name]) > 1 else given[name][0] for name in ordered}
    return axes | {name: given[name] for name in ["seeds"] if name in given}


def _refuse_stray_d(given: Given) -> None:
    """The theory is the limit of large d, so a --d that it ignored would mislead."""
    own = given["target"][0].d or getattr(given.get("inputs", [None])[0], "d", None)
    for d in given.pop("d", []):
        if own is None:
            raise InputError(f"d goes with --gamma; leave out {d!r}, as the theory takes d → ∞")
        if d != own:
            raise InputError(f"d must be {own}, the problem's own dimension, not {d!r}")


def _problem(single: dict[str, Any]) -> hd.Problem:
    return hd.Problem(**{name: value for name, value in single.items() if name in FIELDS})


def _not_fields(single: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in single.items() if name not in FIELDS}


def _placeholder() -> hd.Problem:
    """Supplies the defaults of a grid, whose axes always replace these three fields."""
    return hd.Problem(hd.MarchenkoPastur(0.5), alpha=1.0, weight_decay=1.0)
