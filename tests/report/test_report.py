import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure

from hdattention import InputError, plotting
from hdattention.report import Report, chapter, compare
from hdattention.report.plotted import plotted


@pytest.fixture
def records(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    shown = []
    monkeypatch.setattr(
        chapter, "display", lambda _, metadata, raw: shown.append(metadata[chapter.RECORD])
    )
    return shown


@pytest.mark.parametrize(
    ("measured", "tolerance", "verdict"),
    [
        (1, {"at_most": 1}, "holds"),
        (1.1, {"at_most": 1}, "fails"),
        (1.1, {"at_most": 1, "partly": 2}, "in part"),
        (2.1, {"at_most": 1, "partly": 2}, "fails"),
        (0.7, {"at_least": 1, "partly": 0.5}, "in part"),
        ([1, 3], {"at_least": 0, "at_most": 2}, "in part"),
        ([-1, 3], {"at_least": 0, "at_most": 2}, "fails"),
        ([0, np.nan], {"at_most": 1}, "not measured"),
        (None, {"at_most": 1}, "not measured"),
        ([], {"at_most": 1}, "not measured"),
    ],
)
def test_verdicts(records, measured, tolerance, verdict):
    Report("c").check("A claim.", measured, what="gap", **tolerance)
    assert records[0]["verdict"] == verdict


def test_a_check_that_could_not_fail_is_refused():
    with pytest.raises(InputError, match="needs a tolerance"):
        Report("c").check("A claim.", 1, what="gap")


def test_a_figure_is_saved_with_what_it_plots(records, tmp_path):
    figure, ax = plotting.panels()
    plotting.runs(ax, pd.DataFrame({"x": [1, 1], "y": [1, 3]}), "x", "y", label="=1+1")
    plotting.threshold(ax, 0.25, "onset")
    Report("c").figure("f", figure, caption="A caption.", alt="Words.")
    folder = tmp_path / "figures" / "c"
    assert (folder / "f.pdf").read_bytes().startswith(b"%PDF")
    assert (folder / "f.png").read_bytes().startswith(b"\x89PNG")
    data = pd.read_csv(folder / "f.csv").set_index("series")
    assert list(data.loc["'=1+1", ["x", "y", "y_low", "y_high"]]) == [1, 2, 1, 3]
    assert data.loc["onset", "x"] == 0.25 and np.isnan(data.loc["onset", "y"])


@pytest.mark.parametrize(("name", "alt"), [("../f", "Words."), ("f", " ")])
def test_a_figure_needs_a_plain_name_and_alt_text(records, name, alt):
    with pytest.raises(InputError):
        Report("c").figure(name, Figure(), caption="A caption.", alt=alt)


def test_plain_matplotlib_is_read_back():
    figure = Figure()
    ax = figure.add_subplot()
    ax.bar([1], [4], width=1, label="bar")
    ax.scatter([2], [3], c=[9], label="dot")
    ax.fill_between([0, 1], [5, 5], [6, 7], label="band")
    figure.colorbar(ax.imshow([[1, 2], [3, 4]], label="image"))
    ax.inset_axes([0, 0, 0.2, 0.2]).plot([8], [9], label="inset")
    data = dict(list(plotted(figure).groupby("series")))
    assert set(data) == {"bar", "dot", "band", "image", "inset"}
    assert data["bar"][["x_low", "x_high", "y_high"]].values.tolist() == [[0.5, 1.5, 4]]
    assert data["dot"][["x", "y", "value"]].values.tolist() == [[2, 3, 9]]
    assert set(data["band"]["y"]) == {5, 6, 7}
    assert data["image"][["x_low", "y_low", "value"]].values.tolist()[1] == [0.5, -0.5, 2]
    assert data["inset"][["panel", "x", "y"]].values.tolist() == [[2, 8, 9]]


def test_text_in_a_table_stays_text(records):
    frame = pd.DataFrame({"name": ["<b>a|*b*</b>"], "gap": [-0.012], "none": [np.nan]})
    Report("c").table(frame, formats={"gap": ".1%"})
    html = MarkdownIt().enable("table").render(records[0]["table"])
    assert "<td>&lt;b&gt;a|*b*&lt;/b&gt;</td>\n<td>−1.2%</td>\n<td>–</td>" in html


def test_compare_joins_runs_to_theory():
    runs = pd.DataFrame(
        {"alpha": [0.1 + 0.2] * 2 + [1, 1], "test_error": [1, 3, 4, None], "converged": True}
    )
    theory = pd.DataFrame({"alpha": [1, 0.3], "test_error": [0, 4], "caveats": ["jumps", ""]})
    first, second = compare(runs, theory, "alpha").to_dict("records")
    assert [first[k] for k in ("mean", "sem", "gap", "runs", "converged")] == [2, 1, -0.5, 2, True]
    assert [second[k] for k in ("runs", "converged", "caveats")] == [1, False, "jumps"]
    assert np.isnan(second["gap"])
    with pytest.raises(InputError, match="no row at alpha = 1"):
        compare(runs, theory[1:], "alpha")
    with pytest.raises(InputError, match="several rows"):
        compare(runs, pd.concat([theory, theory]), "alpha")
