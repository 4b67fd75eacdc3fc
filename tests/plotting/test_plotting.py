from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

import hdattention as hd
from hdattention import InputError, plotting
from hdattention.plotting.layout import isolate, stack


@pytest.fixture
def ax():
    yield plotting.panels()[1]
    plt.close("all")


def test_theory_is_dashed_at_caveats_and_broken_at_errors(ax):
    table = pd.DataFrame(
        {
            "alpha": [5, 4, 3, 2, 1],
            "e": [50, 40, 30, 20, 10],
            "caveats": ["", "", "", "", "jumps"],
            "error": [None, "stalled", None, None, None],
        }
    )
    plotting.theory(ax, table, "alpha", "e")
    solid, dashed = ax.lines
    np.testing.assert_array_equal(solid.get_ydata(), [np.nan, 20, 30, np.nan, 50])
    np.testing.assert_array_equal(dashed.get_ydata(), [10, 20, np.nan, np.nan, np.nan])
    assert (solid.get_linestyle(), dashed.get_linestyle()) == ("-", "--")


def test_runs_show_the_standard_error_and_are_hollow_unless_all_converged(ax):
    table = pd.DataFrame(
        {
            "x": [1, 1, 2, 2, 3, 3],
            "y": [1, 3, 5, 5, 7, None],
            "converged": [True] * 3 + [False, True, None],
        }
    )
    plotting.runs(ax, table, "x", "y", label="runs")
    full, hollow = ax.containers
    np.testing.assert_allclose(full.lines[2][0].get_segments(), [[[1, 1], [1, 3]]])
    assert list(hollow.lines[0].get_xdata()) == [2, 3]
    assert hollow.lines[0].get_markerfacecolor() == "white" != full.lines[0].get_markerfacecolor()
    assert [text.get_text() for text in plotting.legend(ax).texts] == ["runs", "not converged"]


def test_points_take_the_colour_of_their_line_and_share_its_legend_entry(ax):
    table = pd.DataFrame({"x": 1, "y": 1, "weight_decay": [0, 1e-4, 0.1]})
    plotting.theory(ax, table, "x", "y", by="weight_decay")
    plotting.runs(ax, table[1:2], "x", "y", by="weight_decay")
    assert (
        ax.containers[0].lines[0].get_color() == ax.lines[1].get_color() != ax.lines[0].get_color()
    )
    assert len(plotting.legend(ax).texts) == 3
    with pytest.raises(InputError, match="levels="):
        plotting.runs(ax, table.assign(weight_decay=7), "x", "y", by="weight_decay")


def test_recurring_things_keep_their_colour(ax):
    plotting.theory(ax, pd.DataFrame({"x": 1, "y": 1, "m": ["other", "tied"]}), "x", "y", by="m")
    assert ax.lines[1].get_color() == plotting.color("tied") != ax.lines[0].get_color()


def test_the_ramp_is_ordered_by_lightness():
    shades = plotting.ramp([3, 1, 2, 5, 4])
    lightness = [np.dot(to_rgb(shades[level]), [0.21, 0.72, 0.07]) for level in range(1, 6)]
    assert lightness == sorted(lightness)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([0.0, 0.3, 1.0, 2.5]), min_size=1, max_size=30))
def test_a_histogram_and_its_atom_have_mass_one(values):
    ax = Figure().add_subplot()
    plotting.histogram(ax, values, zero=1e-9)
    heights, edges, _ = ax.patches[0].get_data()
    atom = sum(plotting.marks.notes[line].mass for line in ax.lines)
    assert atom == pytest.approx(values.count(0) / len(values))
    assert atom + heights @ np.diff(edges) == pytest.approx(1)


def test_a_heat_map_finds_its_scales_and_leaves_missing_cells_out(ax):
    rows = [{"x": x, "y": y, "v": x * y} for x in (1, 2, 3) for y in (1, 100, 10000)][:-1]
    mesh = plotting.heatmap(ax, pd.DataFrame(rows), "x", "y", "v")
    assert (ax.get_xscale(), ax.get_yscale()) == ("linear", "log")
    assert ax.get_ylim() == pytest.approx((0.1, 1e5))
    assert mesh.get_array().tolist() == [[1, 2, 3], [100, 200, 300], [10000, 20000, None]]


def test_stacked_colour_bars_keep_their_labels_inside_the_figure():
    figure, axes = plotting.panels(4, height=2.7)
    for ax in axes:
        figure.colorbar(ax.imshow([[-1, 1]], aspect="auto"), ax=ax)
    figure.draw_without_rendering()
    assert stack(figure)
    figure.get_layout_engine().execute(figure)
    assert max(ax.get_tightbbox().x1 for ax in figure.axes) <= figure.bbox.x1
    plt.close("all")


def test_every_stacked_panel_is_next_to_a_legend_that_covers_nothing():
    figure, axes = plotting.panels(5)
    for i, ax in enumerate(axes):
        ax.plot([0, 1], label=f"the curve of panel {i}")
    plotting.legend(figure, title="curves")
    assert stack(figure)
    figure.draw_without_rendering()
    boxes = [made.get_window_extent() for made in figure.legends]
    for panel in (ax.get_tightbbox() for ax in axes):
        gap = min(max(box.y0 - panel.y1, panel.y0 - box.y1) for box in boxes)
        assert 0 <= gap < 0.5 * figure.dpi
    assert {len(made.texts) for made in figure.legends} == {5}
    plt.close("all")


def test_stacked_panels_get_back_their_shared_labels():
    figure, (first, second) = plotting.panels(2, sharey=True)
    first.set_ylabel("error")
    assert stack(figure)
    figure.draw_without_rendering()
    assert second.get_position().y1 < first.get_position().y0
    assert second.get_ylabel() == "error" and second.get_yticklabels()
    assert not stack(plotting.panels()[0])
    plt.close("all")


@pytest.mark.parametrize(
    ("y", "message"), [("z", "must be one of x, y, not 'z'"), ("y", "share a value of x")]
)
def test_a_table_that_is_not_a_curve_is_refused(ax, y, message):
    with pytest.raises(InputError, match=message):
        plotting.theory(ax, pd.DataFrame({"x": [1, 1], "y": [1, 2]}), "x", y)


def test_only_the_ignored_kinds_of_caveat_leave_a_line_solid(ax):
    kinds = ["", "dominant_mode", "dominant_mode jumps", "jumps", None]
    table = pd.DataFrame({"x": range(5), "y": 1, "caveats": ["", *"abcd"], "caveat_kinds": kinds})
    plotting.theory(ax, table, "x", "y", ignore=["dominant_mode"])
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), [1, 1, np.nan, np.nan, np.nan])


HALF_UNIFORM = SimpleNamespace(
    atom=0.5, support=[(1, 9)], pdf=lambda y: np.where((y >= 1) & (y <= 9), 1 / 16, 0)
)


@pytest.mark.parametrize("root", [False, True])
def test_a_spectrum_shows_all_of_the_runs_and_of_the_law(ax, root):
    runs = pd.DataFrame({"eigenvalues": [np.array([16.0, 0]), np.array([2.0, 0, 0])]})
    plotting.spectrum(ax, runs, HALF_UNIFORM, root=root)
    heights, edges, _ = ax.patches[0].get_data()
    assert (edges[0], edges[-1]) == (0, 4 if root else 16)
    assert heights @ np.diff(edges) == pytest.approx(2 / 5)
    measured, curve, predicted = ax.lines
    assert [plotting.marks.notes[atom].mass for atom in (measured, predicted)] == [3 / 5, 0.5]
    x, density = curve.get_data()
    assert np.trapezoid(density, x) == pytest.approx(0.5, rel=1e-4)  # no ramp across the gap


def test_a_run_and_its_row_give_the_same_spectrum():
    problem = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.05)
    law, drawn = hd.learned_spectrum(hd.solve(problem)), []
    for runs in (hd.simulate(problem, d=8), hd.sweep(problem, d=8)):
        ax = Figure().add_subplot()
        plotting.spectrum(ax, runs, law)
        drawn.append(ax.patches[0].get_data().values)
    np.testing.assert_allclose(*drawn, rtol=1e-4)
    x, density = ax.lines[-2].get_data()
    assert np.trapezoid(density, x) + law.atom == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([np.ones(2), np.nan], {}, "1 of the 2 runs failed"),
        ([-np.ones(2)], {"root": True}, "no negative eigenvalue"),
        ([np.ones(2)], {"predicted": "a solution"}, "result of learned_spectrum"),
    ],
)
def test_a_spectrum_that_cannot_be_drawn_is_refused(ax, values, options, message):
    with pytest.raises(InputError, match=message):
        plotting.spectrum(ax, pd.DataFrame({"eigenvalues": values}), **options)


def test_panels_take_a_size():
    assert list(plotting.panels(2, figsize=(9, 2))[0].get_size_inches()) == [9, 2]
    plt.close("all")
    for size in (3, (1, 2, 3), (0, 2)):
        with pytest.raises(InputError, match="size"):
            plotting.panels(figsize=size)


def test_the_short_names_of_properties_work(ax):
    table = pd.DataFrame({"x": [1, 2], "y": [1, 2], "caveats": ["", "jumps"]})
    short = {"c": "k", "ls": "-.", "lw": 4}
    plotting.runs(ax, table, "x", "y", **short)
    plotting.theory(ax, table, "x", "y", **short)
    plotting.threshold(ax, 1, **short)
    plotting.law(ax, [1, 2], [1, 1], **short)
    assert {(line.get_color(), line.get_linewidth()) for line in ax.lines} == {("k", 4)}
    assert [line.get_linestyle() for line in ax.lines] == ["-.", "-.", "--", "-.", "-."]


@pytest.mark.parametrize("kind", [list, np.array, pd.Series])
def test_a_spectrum_takes_bare_eigenvalues(ax, kind):
    plotting.spectrum(ax, kind([0.0, 1, 1, 4]), bins=2)
    assert list(ax.patches[0].get_data().values) == [1 / 4, 1 / 8]


def test_no_bar_of_positive_values_reaches_below_zero(ax):
    plotting.spectrum(ax, [0, 0.5, 2, 2], bins=[-1, 1, 3])
    heights, edges, _ = ax.patches[0].get_data()
    assert (list(edges), list(heights)) == ([-1, 0, 1, 3], [0, 1 / 4, 1 / 4])


def test_one_far_cell_does_not_take_a_robust_maps_colours(ax):
    table = pd.DataFrame({"x": [1, 2, 3] * 2, "y": [1] * 3 + [2] * 3, "v": [1, 2, 3, 4, 5, 900]})
    mesh = plotting.heatmap(ax, table, "x", "y", "v", robust=True, vmin=0)
    assert (mesh.get_clim(), mesh.colorbar.extend) == ((0, 5), "max")


def test_a_lone_panel_keeps_its_own_colour_bar():
    figure, axes = plotting.panels(2)
    bars = [figure.colorbar(ax.imshow([[0, 1]]), ax=ax) for ax in axes]
    isolate(figure, 2)
    assert figure.axes == [axes[1], bars[1].ax]
    plt.close(figure)


@pytest.mark.parametrize("styles", [[], ["talk"]])
def test_the_shares_at_zero_do_not_touch(styles):
    with plotting.style(*styles):
        figure, ax = plotting.panels()
    plotting.spectrum(ax, [0, 2, 3], HALF_UNIFORM)
    upper, lower = (text.get_window_extent() for text in ax.texts)
    assert lower.y1 < upper.y0
    plt.close(figure)
