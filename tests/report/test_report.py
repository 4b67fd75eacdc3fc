import functools
import json

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from scipy.stats import uniform

from hdattention import InputError, plotting
from hdattention.report import Report, cdf_gap, chapter, compare, files, summarize
from hdattention.report.checks import overall
from hdattention.report.plotted import checksum, plotted
from hdattention_book.execution import check_of


@pytest.fixture
def records(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    shown = []
    monkeypatch.setattr(
        chapter, "display", lambda _, metadata: shown.append(metadata[chapter.RECORD])
    )
    return shown


@pytest.mark.parametrize(
    ("measured", "tolerance", "verdict"),
    [
        (1, {"at_most": 1}, "holds"),
        (1.1, {"at_most": 1}, "fails"),
        (1.1, {"at_most": 1, "worst": 2}, "in part"),
        (2.1, {"at_most": 1, "worst": 2}, "fails"),
        (0.7, {"at_least": 1, "worst": 0.5}, "in part"),
        ([1, 3], {"at_least": 0, "at_most": 2}, "in part"),
        ([-1, 3], {"at_least": 0, "at_most": 2}, "fails"),
        ([0, np.nan], {"at_most": 1}, "not measured"),
        ([0.09, 50, 50], {"at_most": 0.03, "worst": 0.1}, "fails"),
        ([0.01, 0.11], {"at_most": 0.03, "worst": 0.1}, "fails"),
        ([0.05, 0.09], {"at_most": 0.03, "worst": 0.1}, "in part"),
        ([2, 0.4], {"at_least": 1, "worst": 0.5}, "fails"),
        ([0, 1, 9], {"at_most": 1, "reduce": "median"}, "holds"),
        ([0, 1, 9], {"at_most": 3, "reduce": "mean"}, "fails"),
        ([[0, 1], [3]], {"at_most": 1, "worst": 3, "reduce": "max"}, "in part"),
        (pd.Series([1, 2, 9]).groupby([0, 0, 1]), {"at_least": 1, "reduce": "min"}, "holds"),
        (pd.Series([0.01, None, None]), {"at_most": 1, "reduce": "median"}, "not measured"),
        (
            pd.Series([0, 0, None]).groupby([0, 1, 1]),
            {"at_most": 1, "reduce": "max"},
            "not measured",
        ),
        ([[0], []], {"at_most": 1, "reduce": "max"}, "not measured"),
        (None, {"at_most": 1}, "not measured"),
        ([], {"at_most": 1}, "not measured"),
    ],
)
def test_verdicts(records, measured, tolerance, verdict):
    Report("c").check("A claim.", measured, what="gap", **tolerance)
    assert records[0]["verdict"] == verdict


def test_a_verdict_that_rests_on_one_good_value_is_marked(records):
    for values, worst in [([0.01, 50, 50], None), ([0.09, 0.01], 0.1), ([50, 50], None)]:
        Report("c").check("A claim.", values, what="gap", at_most=0.03, worst=worst)
    assert [record["unbounded"] for record in records] == [True, False, False]


@pytest.mark.parametrize(
    ("scopes", "verdict"),
    [
        ({"paper": 0, "ours": 2, "limit": 2}, "holds"),
        ({"paper": 2, "ours": 0}, "fails"),
        ({"ours": 0, "limit": 2}, "holds"),
        ({"limit": 2}, "fails"),
        ({}, "no checks"),
    ],
)
def test_the_papers_checks_decide_a_chapters_verdict(records, scopes, verdict):
    for scope, gap in scopes.items():
        Report("c").check("A claim.", gap, what="gap", at_most=1, scope=scope)
    assert overall([check_of(record) for record in records]) == verdict


def test_agreement_pools_no_cases(records):
    gaps = pd.DataFrame({"case": [*"aaab"], "d": [1, 1, 2, 1], "gap": [0, -0.01, 0.2, -0.5]})
    check = functools.partial(Report("c").agreement, "A claim.", at_most=0.03, worst=0.3)
    check(gaps)
    check(gaps[:3])
    check(gaps[:3].drop(columns="case"), by="d")
    check(gaps[:3], gaps[:0])
    assert [r["verdict"] for r in records] == ["fails", "holds", "in part", "not measured"]


def test_a_notebook_shows_checks_once_at_its_end_and_in_place_only_a_surprise(monkeypatch):
    shown = []
    monkeypatch.setattr(chapter, "display", lambda bundle, **_: shown.extend(bundle.values()))
    report = Report("c")
    for gap in (0.25, 0.5):  # as if the cell were run twice
        report.check("It is $|x|$.", gap, what="gap", at_most=1)
        report.glue(gap=gap)
        report.verdict("It is small.")
    assert shown == []
    report.evidence()
    assert shown[-1].startswith('**Verdict: holds.** It is small.\n\n<details class="checks">')
    assert r"| It is $\|x\|$. | gap: **0.5** | at most 1 | holds |" in shown[-1]
    assert "| gap | 0.5 |" in shown[-1] and "0.25" not in shown[-1]
    report.check("It is tiny.", 0.5, what="gap", at_most=0.1)
    assert "differs from the text" in shown[-1] and "It is tiny." in shown[-1]


def test_a_script_prints_only_words(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    figure = Figure(figsize=(1, 1))
    figure.add_subplot().plot([1, 2], label="line")
    report = Report("c")
    report.glue(slope=1)
    report.figure("f", figure, caption="A caption.", alt="It rises.")
    alt, caption = capsys.readouterr().out.splitlines()
    assert alt == "It rises." and caption.startswith("**Figure 1.** A caption.")


def test_a_table_has_symbols_and_no_signed_zero(records):
    Report("c").table(pd.DataFrame({"alpha": [-1e-5, -0.01]}), formats=".3f")
    assert records[0]["table"].split("\n")[::2] == [r"| $\alpha$ |", "| 0.000 |"]
    assert "−0.010" in records[0]["table"]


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
    assert data["band"][["x", "y_low", "y_high"]].values.tolist() == [[0, 5, 6], [1, 5, 7]]
    assert data["image"][["x_low", "y_low", "value"]].values.tolist()[1] == [0.5, -0.5, 2]
    assert data["inset"][["panel", "x", "y"]].values.tolist() == [[2, 8, 9]]


@pytest.mark.parametrize("named_by", ["ticks", "strings", "a shared axis"])
def test_a_row_has_the_name_of_its_category(named_by):
    other, ax = Figure().subplots(1, 2, sharey=named_by == "a shared axis")
    names = ["tied", "two\nheads"]
    ax.barh(names if named_by == "strings" else [0, 1], [0.3, 0.7], label="predicted")
    ax.errorbar([0.4, 0.8], [0.2, 1.2], xerr=0.1, fmt="o", label="trained")  # beside their bars
    ax.set_xticks([0.3, 0.4], [0.3, 0.4])
    if named_by != "strings":
        (ax if named_by == "ticks" else other).set_yticks([0, 1], names)
    data = plotted(ax.figure)
    assert "x_label" not in data
    assert data[["series", "y_label", "x"]].values.tolist() == [
        ["predicted", "tied", 0.3],
        ["predicted", "two heads", 0.7],
        ["trained", "tied", 0.4],
        ["trained", "two heads", 0.8],
    ]


def test_a_cell_has_the_names_of_its_row_and_column_and_a_curve_only_that_of_its_own_tick():
    cells, curve = Figure().subplots(1, 2)
    cells.imshow([[1, 2], [3, 4]], label="overlap")
    cells.set(xticks=[0, 1], xticklabels=["a", "b"], yticks=[0, 1], yticklabels=["c", "d"])
    curve.plot([1, 1.2, 9], [5, 6, 7], label="error")
    curve.set_xticks([1, 9], ["1", "all"])
    data = plotted(cells.figure)
    assert list(data["x_label"] + data["y_label"]) == ["ac", "bc", "ad", "bd", "1", "", "all"]


def test_a_row_says_which_quantity_and_group_it_is_and_whether_it_is_theory():
    ax = Figure().add_subplot()
    table = pd.DataFrame({"x": 1, "n": [8, 16], "left_out_error": [3, 2], "train_error": [0, 1]})
    plotting.line(ax, table, "x", "left_out_error", "n")
    plotting.runs(ax, table, "x", "train_error", "n", label="seen")
    assert plotted(ax.figure)[["series", "kind", "quantity", "y"]].values.tolist() == [
        ["$n$ = 8", "line", "left_out_error", 3],
        ["$n$ = 16", "line", "left_out_error", 2],
        ["seen, $n$ = 8", "runs", "train_error", 0],
        ["seen, $n$ = 16", "runs", "train_error", 1],
    ]


def test_an_atom_has_its_share_in_the_table_and_no_height_that_could_be_misread():
    ax = Figure().add_subplot()
    plotting.histogram(ax, [0, 1, 1, 2], zero=0)
    plotting.law(ax, [0, 1], [1, 1], 0.65)
    assert list(plotted(ax.figure).query("kind == 'share at zero'")["value"]) == [0.25, 0.65]
    tops = {line.get_ydata()[-1] for line in ax.lines if line.get_gid() == "share at zero"}
    assert len(tops) == 1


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


def test_the_gap_between_distribution_functions():
    runs = pd.DataFrame({"eigenvalues": [np.array([0, 0.0]), np.array([0.5, 1])]})
    assert cdf_gap(runs, uniform) == pytest.approx(0.5, abs=1e-3)
    assert np.isnan(cdf_gap(pd.DataFrame({"eigenvalues": [np.ones(2), None]}), uniform))


def test_a_failed_run_is_not_averaged_away():
    runs = pd.DataFrame({"alpha": 1, "test_error": [4, 4, None]})
    theory = pd.DataFrame({"alpha": [1], "test_error": 4, "caveat_kinds": "jumps"})
    assert summarize(runs, "alpha")[["mean", "runs", "failed"]].to_numpy().tolist() == [[4, 2, 1]]
    (row,) = compare(runs, theory, "alpha").to_dict("records")
    assert np.isnan(row["gap"]) and (row["failed"], row["caveat_kinds"]) == (1, "jumps")


@pytest.mark.parametrize(("x", "y"), [(1, 1), (1e12, 1e-5)])
def test_the_checksum_tells_curves_apart_and_ignores_rounding(x, y):
    def of(*values):
        table = pd.DataFrame({"x": x * np.arange(1.0, 4), "y": y * np.array(values, float)})
        return f"{checksum(table):.2f}"

    assert len({of(1, 3, 4), of(4, 3, 1), of(-1, -3, -4), of(1, 4, 3), of(2, 6, 8)}) == 5
    assert of(0, 3, 4) == of(1e-15, 3 + 1e-9, 4)


def test_a_series_with_no_name_gives_a_warning(records):
    figure = Figure(figsize=(1, 1))
    figure.add_subplot().plot([1, 2])
    with pytest.warns(RuntimeWarning, match="no name in panel 1"):
        Report("c").figure("f", figure, caption="A caption.", alt="Words.")


def test_the_library_names_what_it_draws_and_marks_only_true_caveats():
    ax = Figure().add_subplot()
    table = pd.DataFrame({"x": [1, 2, 3], "y": 1, "caveats": ["", "jumps", ""]})
    plotting.theory(ax, table, "x", "y")
    plotting.histogram(ax, [0, 1], zero=0)
    plotting.law(ax, [0, 1], [1, 1], 0.5)
    data = plotted(ax.figure)
    assert set(data["series"]) == {"y", "measured", "predicted"}
    assert list(data.query("kind == 'theory with a caveat'")["x"]) == [2]


@plotting.style()
def two_panels(name="f"):
    figure, (first, second) = plotting.panels(2, figsize=(4, 2), sharey=True)
    first.plot([1, 2], label="one")
    second.plot([3, 4], label="two")
    first.set(ylabel="error", title="(a) first")
    second.set_title("(b) second")
    plotting.legend(figure)
    Report("c").figure(name, figure, caption="A caption.", alt="Words.")
    return figure


def test_the_callers_settings_are_neither_used_nor_changed(records, tmp_path, caplog):
    def written():
        two_panels()
        return {path.name: path.read_bytes() for path in (tmp_path / "figures" / "c").iterdir()}

    plain = written()
    own = {"font.family": "No Such Font", "font.sans-serif": ["Nor This"], "text.usetex": True}
    own |= {"lines.linewidth": 9, "axes.grid": True, "savefig.bbox": "tight", "xtick.top": True}
    with mpl.rc_context(own):
        before = dict(dict.items(mpl.rcParams))
        assert written() == plain and len(plain) == 4
        assert dict(dict.items(mpl.rcParams)) == before
    assert not caplog.records


def test_an_export_has_its_format_style_size_and_panel(records, tmp_path, monkeypatch):
    (tmp_path / "own.mplstyle").write_text("lines.linewidth: 7")
    asked = {"formats": ["svg"], "styles": [str(tmp_path / "own.mplstyle")], "size": [5, 3]}
    monkeypatch.setenv("HDATTENTION_EXPORT", json.dumps(asked | {"panel": 2, "figures": ["f"]}))
    two_panels("other")
    figure, folder = two_panels(), tmp_path / "figures" / "c"
    assert sorted(path.name for path in folder.iterdir()) == ["f.csv", "f.svg"]
    picture = (folder / "f.svg").read_text()
    assert 'width="360pt" height="216pt"' in picture and "stroke-width: 7" in picture
    rows = pd.read_csv(folder / "f.csv")[["title", "series", "y_name", "y"]].values.tolist()
    assert rows == [["second", "two", "error", 3], ["second", "two", "error", 4]]
    assert [text.get_text() for text in figure.legends[0].texts] == ["two"]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ('{"panel": 3}', "from 1 to 2"),
        ('{"formats": ["gif"]}', "format must be"),
        ('{"size": [4]}', "width and a height"),
        ('{"styles": ["no.mplstyle"]}', "talk or a .mplstyle"),
        ("svg", "JSON object"),
    ],
)
def test_an_impossible_export_is_refused(records, monkeypatch, asked, message):
    monkeypatch.setenv("HDATTENTION_EXPORT", asked)
    with pytest.raises(InputError, match=message):
        two_panels()


def test_equal_figures_share_a_picture_wherever_their_text_came_from(records, tmp_path):
    for title in ("line", "".join(["li", "ne"])):  # the label's own string, and then another
        figure, ax = plotting.panels(figsize=(2, 1))
        ax.plot([1, 2], label="line")
        ax.set_title(title)
        Report("c", store="store").figure("f", figure, caption="A caption.", alt="Words.")
    assert len(list((tmp_path / "store" / "pictures").iterdir())) == 1


def test_a_store_serves_a_picture_only_for_the_very_same_figure(records, tmp_path, monkeypatch):
    drawn = []

    def draw(figure, formats):
        drawn.append(figure)
        return dict.fromkeys(formats, b"%d" % len(drawn))

    def picture(y=2, shade="red", ticks="{x:g}"):
        figure, ax = plotting.panels()
        ax.plot([1, y], label="line")[0].set_color(shade)
        ax.xaxis.set_major_formatter(ticks)
        Report("c", store="store").figure("f", figure, caption="A caption.", alt="Words.")
        return int((tmp_path / "figures" / "c" / "f.png").read_bytes())

    monkeypatch.setattr(files, "draw", draw)
    assert [picture(), picture(y=3), picture(shade="blue"), picture()] == [1, 2, 3, 1]
    assert [picture(ticks=lambda x, _: "a") for _ in range(2)] == [4, 5]
    for path in (tmp_path / "store" / "pictures").iterdir():
        path.write_bytes(path.read_bytes()[:-30])
    with pytest.warns(RuntimeWarning, match="will be computed again"):
        assert picture() == 6
    assert picture() == 6
    (tmp_path / "sharp.mplstyle").write_text("savefig.dpi: 400")  # which changes no artist
    with plotting.style(tmp_path / "sharp.mplstyle"):
        assert picture() == 7
