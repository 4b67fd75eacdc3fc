"""The live figures of the prose pages: the explorer, and the learned map on the first page."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hdattention.api.curves import learning_curve
from hdattention.live import data
from hdattention.live.data import Data
from hdattention.model.problem import Problem
from hdattention.model.targets import MarchenkoPastur, PowerLaw, Target
from hdattention.support.caveats import CaveatWarning
from hdattention_book.compute import Compute
from hdattention_book.page import live_block
from hdattention_book.sources import root


class TargetChoice(NamedTuple):
    label: str
    target: Target
    span: tuple[float, float]  # of the axis of eigenvalues


class StudentChoice(NamedTuple):
    label: str
    fields: dict[str, Any]  # of `Problem`


# The two menus, by the names that their choices have in an address.
TARGETS = {
    "half_rank": TargetChoice("half rank, κ₀ = 0.5", MarchenkoPastur(0.5), (-1.5, 6)),
    "low_rank": TargetChoice("low rank, κ₀ = 0.1", MarchenkoPastur(0.1), (-1.5, 7)),
    "power_law": TargetChoice("power law, γ = 1", PowerLaw(1, 100), (-1.5, 9)),
}
STUDENTS = {
    "tied": StudentChoice("tied, κ = 1", {}),
    "direct": StudentChoice("direct: S itself", {"model": "direct"}),
    "narrow": StudentChoice("narrow: tied, κ = 0.25", {"width": 0.25}),
}


def fragments(profile: str, store: Path, compute: Compute) -> dict[str, str | bytes]:
    """Each figure's text, by its path relative to `book/`."""
    if not (root() / "book/explorer.md").is_file():
        return {}
    grid = explorer(profile, store, compute)
    rows = grid["rows"]
    solved = f"This build solved {len(rows) - rows.count(None):,} of the {len(rows):,} positions."
    return {
        "generated/explorer.md": f"{live_block('explorer', grid)}\n\n{solved}",
        "generated/learned_map.md": live_block("learned_map", learned_map()),
    }


def learned_map() -> Data:
    """δ, ε and η, free of any problem, acting on one target."""
    steps = np.linspace(0, 1, 51)

    def panel(title: str, learned: str) -> Data:
        key = {"target": "target S₀", "learned": learned}
        return {"kind": "law", "title": title, "density": {"range": [0, 0.5]}, "key": key}

    return {
        "controls": [
            data.slider("delta", "blur δ", steps, 0.56),
            data.slider("epsilon", "cut ε", 2.5 * steps, 0.6),
            data.slider("eta", "scale η", 0.3 + steps, 0.8),
        ],
        "targets": [data.law(MarchenkoPastur(0.3)) | {"range": [-2, 6]}],
        "panels": [
            panel("(a) blur the target, and place the cut", "S₀ + δZ") | {"blurred": True},
            panel("(b) keep what is above it, and scale", "trained Ŝ"),
        ],
        "reading": {},
    }


def explorer(profile: str, store: Path | None, compute: Compute) -> Data:
    """Every target and student on a grid of Δ, λ and α."""
    alphas = data.rounded(np.geomspace(0.02, 20, 13), 2)
    noises, decays = [0, 0.5], [1e-4, 1e-3, 0.01, 0.1, 0.3]
    if profile == "quick":
        decays, alphas = [0.01, 0.1], [0.02, 0.63, 20]
    problems = [
        Problem(target.target, alpha=1, weight_decay=1, **student.fields)
        for target in TARGETS.values()
        for student in STUDENTS.values()
    ]
    with warnings.catch_warnings():  # the page gives both kinds at the point that has them
        warnings.filterwarnings("ignore", ".* points failed")
        warnings.simplefilter("ignore", CaveatWarning)
        table = learning_curve(
            problems,
            store=store,
            scheduler=compute.scheduler,
            workers=compute.workers,
            modes=0,  # the paper's theory, whose spectrum the page can work out from δ, ε and η
            noise=noises,
            weight_decay=decays,
            alpha=alphas,
        )
    controls = [
        data.menu("target", {name: choice.label for name, choice in TARGETS.items()}),
        data.menu("student", {name: choice.label for name, choice in STUDENTS.items()}),
        data.slider("noise", "label noise Δ", noises, 0.5),
        data.slider("weight_decay", "weight decay λ", decays, 0.01),
        data.slider("alpha", "samples α", alphas, 0.63),
    ]
    spectrum = {
        "kind": "law",
        "title": "(a) the trained spectrum",
        "density": {"range": [0.003, 10], "log": True},
        "key": {"target": "target", "learned": "student"},
    }
    curve = {
        "kind": "curve",
        "title": "(b) the learning curve",
        "along": "alpha",
        "compare": ["weight_decay", "student"],
        "key": {f"student-{i}": name for i, name in enumerate(STUDENTS)},
    }
    return {
        "controls": [control | {"in_address": True} for control in controls],
        "rows": [None if row["error"] else data.row(row) for row in table.to_dict("records")],
        "targets": [data.law(each.target) | {"range": each.span} for each in TARGETS.values()],
        "panels": [spectrum, curve],
        "reading": {
            "test_error": "test error",
            "rank": "rank/d",
            "delta": "δ =",
            "epsilon": "ε =",
            "eta": "η =",
        },
    }
