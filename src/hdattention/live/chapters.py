"""The chapters' two live figures: a spectrum beside its point on the learning curve."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hdattention import plotting
from hdattention.live import data
from hdattention.live.data import Data
from hdattention.model.targets import Eigenvalues, Target
from hdattention.support.errors import InputError
from hdattention.theory.convolution.convolution import Convolution
from hdattention.theory.solution import Solution
from hdattention.theory.spectrum import learned_spectrum

_BARS = 34
_NUMBERED = 5  # modes
_EXPECTED = "dominant_mode"


def histograms(
    solutions: Iterable[Solution], runs: pd.DataFrame, *, alpha: float
) -> tuple[Figure, Data]:
    """Trained singular values under their law, with a slider for α.

    Returns the picture at the solution nearest `alpha`, and the `live` of `Report.figure`.

    Args:
        solutions: of one tied problem, at each α of `runs`.
        runs: rows of `sweep`.
    """
    solved = _ascending(solutions)
    alphas = [solution.problem.alpha for solution in solved]
    if set(alphas) != set(runs["alpha"]):
        raise InputError("solutions and runs must have the same values of alpha")
    groups = [group for _, group in runs.groupby("alpha")]
    values = [np.sqrt(np.concatenate(list(group["eigenvalues"]))) for group in groups]
    edges = np.linspace(0, 1.08 * max(map(max, values)), _BARS + 1)
    bars = [np.histogram(part[part > 0], edges)[0] / len(part) for part in values]
    rows = [
        data.row(solution.row())
        | {"bars": data.rounded(shares), "zeros": np.mean(part == 0), "d": int(group["d"].max())}
        for solution, shares, part, group in zip(solved, bars, values, groups, strict=True)
    ]
    panel = {
        "kind": "law",
        "title": "(a) trained singular values",
        "root": True,
        "range": [0, edges[-1]],
        "density": {"range": [0, 1.3 * np.max(bars) / edges[1]]},
        "key": {"learned": "training", "theory": "theory"},
    }
    control = data.slider("alpha", "samples α", alphas, alpha)
    at = control["start"]

    figure, axes = plotting.panels(2)
    plotting.spectrum(axes[0], groups[at], learned_spectrum(solved[at]), edges, root=True)
    axes[0].set_title(rf"(a) $\alpha$ = {alphas[at]:g}, $d$ = {rows[at]['d']}")
    live = _beside_curve(axes[1], panel, control, rows, solved[0].problem.target, runs)
    live["reading"] |= {"d": "trained at d ="}
    return figure, live


def emergence(
    solutions: Iterable[Solution], runs: pd.DataFrame, *, alpha: float
) -> tuple[Figure, Data]:
    """The modes that stand above the blur and the cut, with a slider for n.

    Such a target always has the caveat for a dominant mode, so that one is not shown.
    Returns the picture at the solution nearest `alpha`, and the `live` of `Report.figure`.

    Args:
        solutions: of tied problems with one target that has separate modes, at several α.
        runs: rows of `sweep` for some of those problems.
    """
    solved = _ascending(solutions)
    target = solved[0].problem.target
    rows: list[Data] = []
    for solution in solved:
        learned = learned_spectrum(solution).modes.query("learned")["eigenvalue"]
        places = data.rounded(learned[:_NUMBERED] / solution.eta + solution.epsilon)
        caveats = " ".join(each for each in solution.caveats if each.kind != _EXPECTED)
        row = data.row(solution.row() | {"caveats": caveats})
        rows.append(row | {"modes": places, "count": len(learned)})
    strengths = np.array(data.law(target)["values"])
    d = len(strengths)
    top = 1.15 * max(x for row in rows for x in [strengths[0], row["epsilon"], *row["modes"]])
    span, heights = (min(row["epsilon"] for row in rows) / 2, top), (0.1 / d, 3)
    panel = {
        "kind": "law",
        "title": "(a) the top of the blurred target",
        "blurred": True,
        "range": span,
        "log": True,
        "density": {"range": heights, "log": True},
        "key": {"learned": "blurred", "target": "target", "mode": "learned mode"},
    }
    samples = [round(solution.problem.alpha * d**2) for solution in solved]
    control = data.slider("n", "samples n", samples, alpha * d**2)
    row = rows[control["start"]]

    figure, (ax, right) = plotting.panels(2)
    edges = np.geomspace(*span, 138)
    blurred = Convolution(Eigenvalues(strengths), row["delta"])
    density = np.diff(blurred.cdf(edges)).clip(0) / np.diff(edges)
    tied = plotting.color("tied")
    ax.stairs(density, edges, fill=True, color=tied, alpha=0.45, label="blurred", gid="theory")
    marks = np.full(len(row["modes"]), 1.4 * heights[0])
    ax.plot(row["modes"], marks, "^", color=tied, label="learned mode", gid="theory")
    ax.set(
        title=f"(a) $n$ = {samples[control['start']]}",
        xlabel=r"eigenvalue of $S_0 + \delta Z$",
        ylabel="density",
        xscale="log",
        yscale="log",
        ylim=heights,
    )
    plotting.threshold(ax, row["epsilon"], r"cut $\varepsilon$")
    live = _beside_curve(right, panel, control, rows, target, runs.assign(n=runs["alpha"] * d**2))
    live["reading"] = {"count": "modes learned"} | live["reading"]
    return figure, live


def _ascending(solutions: Iterable[Solution]) -> list[Solution]:
    solved = sorted(solutions, key=lambda solution: solution.problem.alpha)
    if len({(s.problem.target, s.problem.student) for s in solved}) != 1 or not solved[0].epsilon:
        raise InputError("solutions must be those of a tied student with one target")
    return solved


def _beside_curve(
    ax: Any,
    spectrum: Data,
    control: Data,
    rows: list[Data],
    target: Target,
    runs: pd.DataFrame,
) -> Data:
    """Draw the learning curve on `ax`, and return the data of `spectrum` with it."""
    x, at = control["name"], control["start"]
    theory = pd.DataFrame(rows).assign(**{x: control["values"]})
    plotting.theory(ax, theory, x, "test_error", like="theory")
    plotting.runs(ax, runs, x, "test_error", like="tied", label="training")
    place = theory.loc[at, [x, "test_error"]]
    ax.plot(
        *place,
        "o",
        label="_(a)",
        gid="theory",
        color=plotting.color("tied"),
        fillstyle="none",
        ms=14,
    )
    ax.set(title="(b) its place on the learning curve", xscale="log")
    plotting.legend(ax.figure)
    trained = runs.groupby(x).agg(
        mean=("test_error", "mean"), sem=("test_error", "sem"), converged=("converged", "all")
    )
    curve = {
        "kind": "curve",
        "title": ax.get_title("left"),
        "along": x,
        "trained": trained.dropna(subset="mean")
        .fillna(0)
        .reset_index(names="at")
        .to_dict("records"),
        "key": {"chosen": "theory, solved at each dot", "run": "training"},
    }
    return {
        "controls": [control],
        "rows": rows,
        "targets": [data.law(target)],
        "panels": [spectrum, curve],
        "reading": {"test_error": "predicted test error", "delta": "δ =", "epsilon": "ε ="},
    }
