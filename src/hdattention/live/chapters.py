"""The chapters' two live figures: a spectrum beside its point on the learning curve."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hdattention import plotting
from hdattention.live import data
from hdattention.live.data import Data
from hdattention.model.targets import Eigenvalues, Target
from hdattention.support.errors import InputError
from hdattention.theory.convolution.convolution import Convolution
from hdattention.theory.solution import Solution
from hdattention.theory.spectrum import learned_spectrum

_BARS = 34  # of a histogram
_STEPS = 137  # of the blurred target's density
_EXPECTED = "dominant_mode"  # the kind of caveat that a target with separate modes always has
# An axis reaches this many times as far as what it shows.
_BEYOND_VALUES, _ABOVE_BARS, _BEYOND_MODES = 1.08, 1.3, 1.15


@plotting.style()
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
    edges = np.linspace(0, _BEYOND_VALUES * max(map(max, values)), _BARS + 1)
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
        "density": {"range": [0, _ABOVE_BARS * np.max(bars) / edges[1]]},
        "key": {"learned": "training", "theory": "theory"},
    }
    control = data.slider("alpha", "samples α", alphas, alpha)
    at = control["start"]

    figure, axes = plotting.panels(2)
    plotting.spectrum(axes[0], groups[at], learned_spectrum(solved[at]), edges, root=True)
    axes[0].set_title(rf"(a) $\alpha$ = {alphas[at]:g}, $d$ = {rows[at]['d']}")
    live = _beside_curve(axes[1], panel, control, rows, solved[0].problem.target, runs)
    plotting.legend(figure)
    live["reading"] |= {"d": "trained at d ="}
    return figure, live


@plotting.style()
def emergence(
    solutions: Iterable[Solution], runs: pd.DataFrame, *, alpha: float
) -> tuple[Figure, Data]:
    """The modes that stand above the blur and the cut, with a slider for n.

    The page draws the paper's formula, so solve with `modes=0`. Such a target then always has the
    caveat for a dominant mode, which is not shown.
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
        caveats = " ".join(each for each in solution.caveats if each.kind != _EXPECTED)
        row = data.row(solution.row() | {"caveats": caveats})
        # Where each mode stood in S0 + δZ, before the cut and the scale.
        places = data.rounded(learned / row["eta"] + row["epsilon"])
        rows.append(row | {"modes": places, "count": len(learned)})
    strengths = np.array(data.law(target)["values"])
    d = len(strengths)
    cuts = [row["epsilon"] for row in rows]
    modes = [place for row in rows for place in row["modes"]]
    span = (min(cuts) / 2, _BEYOND_MODES * max(strengths[0], *cuts, *modes))
    heights = (0.1 / d, 3)  # from well below the density of one eigenvalue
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
    edges = np.geomspace(*span, _STEPS + 1)
    blurred = Convolution(Eigenvalues(strengths), row["delta"])
    density = np.diff(blurred.cdf(edges)).clip(0) / np.diff(edges)
    tied = plotting.color("tied")
    ax.stairs(density, edges, fill=True, color=tied, alpha=0.45, label="blurred", gid="theory")
    marks = np.full(len(row["modes"]), 1.4 * heights[0])  # just above the axis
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
    plotting.legend(figure)
    live["reading"] = {"count": "modes learned"} | live["reading"]
    return figure, live


def _ascending(solutions: Iterable[Solution]) -> list[Solution]:
    solved = sorted(solutions, key=lambda solution: solution.problem.alpha)
    kinds = {(solution.problem.target, solution.problem.student) for solution in solved}
    if len(kinds) != 1 or not solved[0].epsilon:  # only a tied student has the cut ε
        raise InputError("solutions must be those of a tied student with one target")
    return solved


def _beside_curve(
    ax: Axes,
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
    ax.set(title="(b) on the learning curve", xscale="log")
    trained = runs.groupby(x).agg(
        mean=("test_error", "mean"), sem=("test_error", "sem"), converged=("converged", "all")
    )
    trained = trained.dropna(subset="mean").fillna({"sem": 0})  # one seed has no standard error
    curve = {
        "kind": "curves",
        "title": ax.get_title("left"),
        "x": control["label"],
        "y": "test error",
        "trained": trained.reset_index(names="at").to_dict("records"),
        "key": {"chosen": "theory, solved at each dot", "run": "training"},
    }
    return {
        "controls": [control],
        "rows": rows,
        "target": data.law(target),
        "panels": [spectrum, curve],
        "reading": {"test_error": "predicted test error"} | data.SHAPE,
    }
