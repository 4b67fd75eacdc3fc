"""The data behind the explorer's sliders, which `book/_static/explorer.js` draws."""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from hdattention.experiments.curves import learning_curve
from hdattention.model.problem import Problem
from hdattention.model.targets import MarchenkoPastur, PowerLaw, Target
from hdattention.publish.sources import root
from hdattention.support.arrays import Array
from hdattention.theory.spectra.convolution import Convolution

_TARGETS: dict[str, Target] = {
    "half rank: Marchenko–Pastur, κ₀ = 0.5": MarchenkoPastur(0.5),
    "low rank: Marchenko–Pastur, κ₀ = 0.1": MarchenkoPastur(0.1),
    "power law: γ = 1, d = 100": PowerLaw(1, 100),
}
_EDGES = np.linspace(0, 3, 61)  # of the bins, in singular values
_SHARP = 1e-7  # a δ that leaves the target's own law


def fragments(profile: str, store: Path, scheduler: str | None) -> dict[str, str]:
    """The data as part of the page, since a page opened from a file may not fetch another."""
    if not (root() / "book" / "explorer.md").is_file():
        return {}
    text = json.dumps(compute(profile, store, scheduler), separators=(",", ":"), allow_nan=False)
    script = f'<script type="application/json" id="explorer-data">{text}</script>'
    return {"generated/explorer.md": f"```{{raw}} html\n{script}\n```"}


def compute(profile: str, store: Path | None, scheduler: str | None) -> dict[str, Any]:
    """The sliders' values, and for each target its `points`, indexed by [noise][λ][α]."""
    alphas = [float(f"{alpha:.2g}") for alpha in np.geomspace(0.02, 20, 19)]
    axes = {
        "noise": [0, 0.1, 0.5],
        "weight_decay": [1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3],
        "alpha": alphas,
    }
    if profile == "quick":
        axes = {"noise": [0.1, 0.5], "weight_decay": [0.01, 0.1], "alpha": alphas[::9]}
    targets = []
    for name, target in _TARGETS.items():
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* points failed")  # the page says so at that point
            table = learning_curve(
                Problem(target, 1, 1),
                store=store,
                scheduler=scheduler,
                workers=None,
                accuracy=None,
                **axes,
            )
        points = np.array([_point(target, row) for row in table.itertuples()], dtype=object)
        targets.append(
            {
                "name": name,
                "shares": _shares(target, _SHARP, 3 * _SHARP, 1),
                "points": points.reshape([len(values) for values in axes.values()]).tolist(),
            }
        )
    return {"axes": axes, "top": _EDGES[-1], "targets": targets}


def _point(target: Target, row: Any) -> dict[str, Any] | None:
    if row.error:
        return None
    numbers = {name: float(f"{getattr(row, name):.4g}") for name in ("test_error", "rank")}
    shares = _shares(target, row.delta, row.epsilon, row.eta)
    return numbers | {"caveats": row.caveats, "shares": shares}


def _shares(target: Target, delta: float, epsilon: float, eta: float) -> list[int]:
    """The share of singular values in each bin, in parts of 100,000. The atom is in none."""
    below: Array = Convolution(target, delta).cdf(_EDGES**2 / eta + epsilon)
    return np.rint(1e5 * np.diff(below)).astype(int).tolist()
