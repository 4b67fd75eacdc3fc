import io
import json

import matplotlib as mpl
import matplotlib.pyplot as plt
import pandas as pd
import pytest
from matplotlib.colors import to_hex

from hdattention import InputError, plotting
from hdattention.report.files import reshape
from hdattention.support.export import requested

TABLE = pd.DataFrame({"x": [1, 2, 1, 2], "y": [1, 2, 3, 4], "k": [1, 1, 2, 2], "name": [*"aabb"]})
LINE = TABLE[:2]


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def written(folder, text, name="own"):
    path = folder / f"{name}.mplstyle"
    path.write_text(text)
    return path


def rc_params():
    return {key: mpl.rcParams[key] for key in mpl.rcParams if key != "backend"}


def test_the_library_draws_and_saves_alike_whatever_the_callers_settings():
    def picture():
        figure, (ax, other) = plotting.panels(2, figsize=(4, 2), dpi=40)
        plotting.theory(ax, TABLE, "x", "y", by="k")
        plotting.runs(ax, TABLE.assign(converged=False), "x", "y", by="k")
        plotting.threshold(ax, 1.5, "$t$")
        plotting.spectrum(ax, [0, 1, 2])
        plotting.heatmap(ax=other, table=TABLE, x="x", y="k", value="y")
        plotting.legend(figure)
        file = io.BytesIO()
        figure.savefig(file, format="png")
        return file.getvalue()

    plain = picture()
    own = {"font.size": 30, "font.sans-serif": ["DejaVu Serif"], "mathtext.fontset": "cm"}
    own |= {"lines.linewidth": 9, "axes.grid": True, "savefig.bbox": "tight", "image.cmap": "gray"}
    with mpl.rc_context(own):
        before = rc_params()
        assert picture() == plain
        assert rc_params() == before


def test_a_block_styles_matplotlib_itself_and_restores_the_settings_after_an_error():
    before = rc_params()
    with pytest.raises(ZeroDivisionError), plotting.style("talk"):
        _, ax = plt.subplots()
        assert ax.plot([1, 2])[0].get_linewidth() == 3.2
        assert ax.set_title("title").get_fontsize() == 19 and ax.get_title("left") == "title"
        raise ZeroDivisionError
    assert rc_params() == before


def test_styles_add_up_and_stay_with_their_figure(tmp_path):
    thin = written(tmp_path, "lines.linewidth: 0.5")
    with plotting.style("talk", thin):
        _, listed = plotting.panels()
    with plotting.style("talk"), plotting.style(thin):
        _, nested = plotting.panels()
    for ax in (listed, nested):
        plotting.theory(ax, LINE, "x", "y")
        assert (ax.lines[0].get_linewidth(), ax.xaxis.label.get_fontsize()) == (0.5, 19)
    assert plotting.panels()[1].xaxis.label.get_fontsize() == 12.5


def test_every_colour_is_the_styles(tmp_path):
    lines = ["axes.prop_cycle: cycler('color', ['red', 'lime'])", "lines.color: white"]
    lines += ["axes.facecolor: black", "image.cmap: gray"]
    with plotting.style(written(tmp_path, "\n".join(lines))):
        _, (ax, other) = plotting.panels(2)
        assert [plotting.color(name) for name in ("tied", "direct")] == ["#ff0000", "#00ff00"]
    plotting.theory(ax, LINE, "x", "y", like="theory")
    plotting.theory(ax, TABLE, "x", "y", by="name")
    plotting.theory(ax, TABLE, "x", "y", by="k")
    ink, first, second, *ramp = (line.get_color() for line in ax.lines)
    assert (ink, first, second) == ("#ffffff", "#ff0000", "#00ff00")
    assert [shade[1:3] == shade[3:5] == shade[5:] for shade in ramp] == [True, True]
    plotting.histogram(ax, [1, 2])
    assert to_hex(ax.patches[0].get_facecolor()) == "#ff0000"
    plotting.runs(other, LINE.assign(converged=False), "x", "y")
    assert to_hex(other.lines[0].get_markerfacecolor()) == "#000000"
    assert plotting.heatmap(other, TABLE, "x", "k", "y").get_cmap().name == "gray"
    assert plotting.color("tied") == "#0072b2"


def test_a_style_is_read_again_after_an_edit(tmp_path):
    for inches in (3, 4):
        with plotting.style(written(tmp_path, f"figure.figsize: {inches}, 2")):
            assert list(plotting.panels()[0].get_size_inches()) == [inches, 2]


@pytest.mark.parametrize("text", [None, "lines.linewidth: thick"])
def test_a_style_that_cannot_be_read_is_refused(tmp_path, text):
    path = tmp_path / "absent" if text is None else written(tmp_path, text)
    with pytest.raises(InputError, match=r"talk or a \.mplstyle"), plotting.style(path):
        pass


def pixels(figure):
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return plt.imread(io.BytesIO(file.getvalue())).shape[1::-1]


@pytest.mark.parametrize(("dpi", "size"), [(None, (400, 200)), (30, (60, 30))])
def test_the_dpi_of_a_figure_is_that_of_its_file(dpi, size):
    assert pixels(plotting.panels(figsize=(2, 1), dpi=dpi)[0]) == size


@pytest.mark.parametrize(
    ("line", "size", "expected"),
    [("figure.figsize: 3.5, 2.5", None, (70, 50)), ("savefig.bbox: tight", [6, 4], (120, 80))],
)
def test_an_export_has_the_size_that_was_asked_for(tmp_path, monkeypatch, line, size, expected):
    style = written(tmp_path, f"savefig.dpi: 20\n{line}")
    monkeypatch.setenv("HDATTENTION_EXPORT", json.dumps({"styles": [str(style)], "size": size}))
    figure, _ = plotting.panels(figsize=(1, 1))
    reshape(figure, requested())
    assert pixels(figure) == expected
