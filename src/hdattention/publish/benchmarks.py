"""Tables for the benchmarks page, from the figures that `make bench` recorded."""

import json
from collections.abc import Callable
from typing import Any

from hdattention.publish.sources import root
from hdattention.publish.summary import duration
from hdattention.report.text import escape, markdown_table, number

Figures = dict[str, Any]


def fragments() -> dict[str, str]:
    """Each table's text by its path, with the machine and commit that it was measured on."""
    path = root() / "benchmarks" / "results.json"
    results = json.loads(path.read_bytes()) if path.is_file() else {}
    tables: dict[str, tuple[str, Callable[[Any], str]]] = {
        "speed": ("speed", _speed),
        "profile": ("speed", _profile),
        "memory": ("speed", _memory),
        "convergence": ("convergence", _convergence),
        "paper": ("paper", _paper),
    }
    files = {}
    for name, (part, table) in tables.items():
        text = "Not measured yet."
        if found := results.get(part):
            commit = f"`{(found['commit'] or 'unknown')[:10]}`{' with changes' * found['changed']}"
            origin = f"{escape(found['machine'])}; commit {commit}; {found['date']}."
            text = f"{table(found['figures'])}\n\n<small>{origin}</small>"
        files[f"generated/benchmarks/{name}.md"] = text
    return files


def _seconds(value: float) -> str:
    return f"{number(value, '.2g' if value < 10 else '.0f')} s"


def _speed(figures: Figures) -> str:
    solver, training = figures["solver"], figures["training"]
    rows = []

    def add(work: str, ours: float, theirs: float, target: float, accurate: bool = True) -> None:
        met = "yes" if theirs / ours >= target and accurate else "**no**"
        ratios = [f"{theirs / ours:.3g}", f"{target:g}"]
        rows.append([work, _seconds(ours), _seconds(theirs), *ratios, met])

    for name, tokens, accuracy, target in [
        ("two", 2, 1e-3, 30),
        ("three", 3, 5e-3, 3),
        ("five", 5, 5e-3, 0.5),
    ]:
        cold = solver[f"{name}_tokens"]
        work = f"cold `solve`, $T = {tokens}$, to {accuracy:.1%} (true error {cold['error']:.2%})"
        add(work, cold["slowest"], solver["baseline_seconds"], target, cold["error"] <= accuracy)
    add(
        "`learning_curve`, 100 points, $T = 2$",
        solver["curve_seconds"],
        solver["baseline_seconds"],
        1,
    )
    for race in training["time_to_minimum"]:
        work = f"training, $d = {race['d']}$, $\\alpha = {race['alpha']}$"
        add(work, race["seconds"], race["adam_seconds"], 35)
    rate = training["pass_rate"]
    add(
        f"a training pass, $d = {rate['d']}$", rate["seconds"], rate["seconds"] * rate["share"], 0.7
    )
    sizes = ", ".join(
        f"{_seconds(seconds)} at $d$ = {int(d):,}"
        for d, seconds in solver["power_law_seconds"].items()
    )
    table = markdown_table(["Work", "Time", "Baseline", "Speed-up", "Target", "Met"], rows)
    return f"{table}\n\nA cold `solve` on a power law takes {sizes}."


def _profile(figures: Figures) -> str:
    rows = [
        [
            f"{race['alpha']}",
            f"{race['adam_steps']}",
            f"{race['passes']}",
            f"{race['product_seconds'] / race['seconds']:.0%}",
            f"{race['adam_seconds'] / race['product_seconds']:.0f}",
        ]
        for race in figures["training"]["time_to_minimum"]
    ]
    header = [
        "$\\alpha$",
        "Adam's steps",
        "Our passes",
        "Time in the two products",
        "Speed-up if all else were free",
    ]
    return markdown_table(header, rows)


def _memory(figures: Figures) -> str:
    training = figures["training"]
    rows = [
        [
            f"{run['d']}",
            f"{run['n']:,}",
            _seconds(run["seconds"]),
            *(f"{run[f'{name}_bytes'] / 1e6:.0f} MB" for name in ("data", "peak", "estimated")),
        ]
        for run in (training["growth"]["usual"], training["growth"]["large"], training["memory"])
    ]
    return markdown_table(["$d$", "$n$", "Time", "Data", "Peak memory", "Estimated"], rows)


def _convergence(grids: list[Figures]) -> str:
    lines = {
        "points": ("points", ",d"),
        "solved, outside the jump region": ("regular", ",d"),
        "… largest residual": ("regular_residual", ".1e"),
        "solved, inside it": ("jumps", "d"),
        "… with a caveat": ("jumps_with_caveat", "d"),
        "… largest residual there": ("jumps_residual", ".1e"),
        "raised `ConvergenceError`": ("raised", "d"),
        "… inside the jump region": ("raised_among_jumps", "d"),
        "results that are not finite": ("not_finite", "d"),
        "median time, in seconds": ("median_seconds", ".2g"),
        "longest time, in seconds": ("slowest_seconds", ".2g"),
        "median quadrature error": ("median_error", ".2%"),
        "quadrature error above 1%, with a caveat": ("error_above_1_percent", "d"),
    }
    rows = [
        [words, *("–" if grid[key] is None else number(grid[key], spec) for grid in grids)]
        for words, (key, spec) in lines.items()
    ]
    return markdown_table(["Grid", *(f"$T = {grid['tokens']}$" for grid in grids)], rows)


def _paper(run: Figures) -> str:
    return (
        f"From an empty store, `{run['chapter']}` took {duration(run['seconds'])} at the `paper` "
        f"profile, and {run['held']} of its {run['checks']} checks held."
    )
