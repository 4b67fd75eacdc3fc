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
        "extensions": ("speed", _extensions),
        "paper": ("paper", _paper),
        "plans": ("plans", lambda plans: _plans(plans, results["paper"]["figures"])),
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


def _extensions(figures: Figures) -> str:
    solver = figures["solver"]
    seconds = solver["extensions"]
    rows = []
    for name, work, limit in [
        ("narrow", "narrow, $\\kappa = 1/4$", 3),
        ("sphere", "tokens of one length", 3),
        ("covariance", "a covariance, $d = 200$", 30),
        ("untied", "untied", solver["baseline_seconds"] / 2 / seconds["plain"]),
        ("flow", "`gradient_flow`, $d = 10^4$", 100),
    ]:
        ratio = seconds[name] / seconds["plain"]
        met = "yes" if ratio <= limit else "**no**"
        rows.append([work, _seconds(seconds[name]), f"{ratio:.3g}", f"{limit:.3g}", met])
    return markdown_table(["Theory", "Time", "In plain solves", "Limit", "Met"], rows)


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
    columns = {
        "Points": ("points", ",d"),
        "Solved": ("regular", ",d"),
        "… among jumps": ("jumps_with_caveat", "d"),
        "Raised": ("raised", "d"),
        "… among jumps ": ("raised_among_jumps", "d"),
        "Inaccurate": ("inaccurate", "d"),
        "Median s": ("median_seconds", ".2g"),
        "Longest s": ("slowest_seconds", ".2g"),
    }
    rows = []
    for grid in grids:
        grid = grid | {"regular": grid["regular"] + grid["jumps"]}
        cells = (
            "–" if grid[key] is None else number(grid[key], spec) for key, spec in columns.values()
        )
        rows.append([escape(grid["grid"]), *cells])
    not_finite = sum(grid["not_finite"] for grid in grids)
    return (
        f"{markdown_table(['Grid', *columns], rows)}\n\nResults that are not finite: {not_finite}."
    )


def _plans(plans: list[Figures], timed: Figures) -> str:
    unit = timed["seconds"] / next(p["cost"] for p in plans if p["chapter"] == timed["chapter"])
    rows = [
        [
            f"`{plan['chapter']}`",
            f"{plan['runs']:,}",
            f"{plan['largest_bytes'] / 1e9:.1f} GB",
            f"{plan['refused']}",
            f"about {_rounded(unit * plan['cost'] / 60)} min",
        ]
        for plan in plans
    ]
    return markdown_table(["Chapter", "Runs", "Largest", "Refused", "Estimated time"], rows)


def _rounded(value: float) -> str:
    return number(float(f"{value:.1g}"))


def _paper(run: Figures) -> str:
    return (
        f"From an empty store, `{run['chapter']}` took {duration(run['seconds'])} at the `paper` "
        f"profile, and {run['held']} of its {run['checks']} checks held."
    )
