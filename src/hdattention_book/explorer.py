"""The live figures of the prose pages: the explorer, and the learned map on the first page.

`book/_static/explorer.js` draws the first. A control has a `name` for the address, a `label` and a
`start`; `choices`, or a `range` with the `stops` that are stored; and, unless it always applies,
`only`: the choice that another control must have.
"""

import warnings
from pathlib import Path

import numpy as np

from hdattention.api.curves import learning_curve
from hdattention.live import data
from hdattention.live.data import Data
from hdattention.live.laboratory import problem_of
from hdattention.model.targets import MarchenkoPastur
from hdattention.support.caveats import CaveatWarning
from hdattention_book.compute import Compute
from hdattention_book.page import json_block
from hdattention_book.sources import root

D = 48  # of the stored power law, and of a run unless the reader chooses another
MAX_D = 64  # a page has no BLAS, and beyond this a run with many samples takes minutes

# The stored targets and students. An address can name each, as in target=low_rank.
TARGETS: dict[str, Data] = {
    "half_rank": {"target": "marchenko_pastur", "kappa0": 0.5},
    "low_rank": {"target": "marchenko_pastur", "kappa0": 0.1},
    "power_law": {"target": "power_law", "gamma": 1, "d": D},
}
STUDENTS: dict[str, Data] = {
    "tied": {"student": "tied", "width": 1},
    "direct": {"student": "direct"},
    "narrow": {"student": "tied", "width": 0.25},
}


def fragments(profile: str, store: Path, compute: Compute) -> dict[str, str | bytes]:
    """Each figure's text, by its path relative to `book/`."""
    if not (root() / "book/explorer.md").is_file():
        return {}
    grid = explorer(profile, store, compute)
    rows, block = grid["rows"], json_block("explorer-data", "explorer", grid)
    solved = f"This build solved {len(rows) - rows.count(None):,} of the {len(rows):,} positions."
    return {
        "generated/explorer.md": f"{block}\n\n{solved}",
        "generated/learned_map.md": json_block("live-data", "learned_map", learned_map()),
    }


def learned_map() -> Data:
    """δ, ε and η, free of any problem, acting on one target."""
    steps = np.linspace(0, 1, 51)

    def panel(title: str, learned: str) -> Data:
        key = {"target": "target S₀", "learned": learned}
        axes = {"range": [-2, 6], "density": {"range": [0, 0.5]}}
        return {"kind": "law", "title": title, "key": key} | axes

    return {
        "controls": [
            data.slider("delta", "blur δ", steps, 0.56),
            data.slider("epsilon", "cut ε", 2.5 * steps, 0.6),
            data.slider("eta", "scale η", 0.3 + steps, 0.8),
        ],
        "target": data.law(MarchenkoPastur(0.3)),
        "panels": [
            panel("(a) blur the target, and place the cut", "S₀ + δZ") | {"blurred": True},
            panel("(b) keep what is above it, and scale", "trained Ŝ"),
        ],
        "reading": {},
    }


def explorer(profile: str, store: Path | None, compute: Compute) -> Data:
    """The controls, and a row for every target and student on a grid of Δ, λ and α."""
    grid: Data = {
        "noise": [0, 0.5],
        "weight_decay": [1e-4, 1e-3, 0.01, 0.1, 0.3],
        "alpha": data.rounded(np.geomspace(0.02, 20, 13), 2),
    }
    if profile == "quick":
        grid |= {"weight_decay": [0.01, 0.1], "alpha": [0.02, 0.63, 20]}
    cases = [
        target | student | {"beta": 1}
        for target in TARGETS.values()
        for student in STUDENTS.values()
    ]
    first = {name: values[0] for name, values in grid.items()}
    with warnings.catch_warnings():  # the page gives both kinds at the point that has them
        warnings.filterwarnings("ignore", ".* points failed")
        warnings.simplefilter("ignore", CaveatWarning)
        table = learning_curve(
            [problem_of(case | first) for case in cases],
            store=store,
            scheduler=compute.scheduler,
            workers=compute.workers,
            modes=0,  # the paper's theory, whose spectrum the page can work out from δ, ε and η
            **grid,
        )
    return {
        "controls": _controls(grid),
        "presets": {"target": TARGETS, "student": STUDENTS},
        "cases": cases,
        "grid": grid,  # the rows go through it for each case, and its last list varies fastest
        "rows": [None if row["error"] else data.row(row) for row in table.to_dict("records")],
        "reading": {"test_error": "test error", "rank": "rank/d"} | data.SHAPE,
    }


def _controls(grid: Data) -> list[Data]:
    def number(name: str, label: str, start: float, *span: float, **more: object) -> Data:
        stops = grid.get(name, [start])
        return {"name": name, "label": label, "start": start, "range": span, "stops": stops} | more

    def menu(name: str, **choices: str) -> Data:
        return {"name": name, "label": name, "start": next(iter(choices)), "choices": choices}

    random, power_law, own = ({"target": name} for name in ("marchenko_pastur", "power_law", "own"))
    tied = {"student": "tied"}
    return [
        number("alpha", "samples α", 0.63, 0.02, 20, log=True),
        number("weight_decay", "weight decay λ", 0.01, 1e-5, 3, log=True),
        number("noise", "label noise Δ", 0.5, 0, 2),
        number("beta", "1/temperature β", 1, 0.25, 4, log=True),
        menu("student", tied="tied: S = W Wᵀ", direct="direct: S itself"),
        number("width", "width κ", 1, 0.05, 2, log=True, stops=[0.25, 1], only=tied),
        menu(
            "target",
            marchenko_pastur="random, of rank κ₀ d",
            power_law="power law",
            own="your own eigenvalues",
        ),
        number("kappa0", "target's rank κ₀", 0.5, 0.02, 2, log=True, stops=[0.1, 0.5], only=random),
        number("gamma", "exponent γ", 1, 0.55, 3, only=power_law),
        {"name": "eigenvalues", "label": "eigenvalues", "start": "", "list": True, "only": own},
        number("d", "dimension d", D, 8, MAX_D, whole=True),
    ]
