import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from hdattention.cli import main
from hdattention_book.parameters import from_text, prepare
from hdattention_book.sources import Chapter


def lay_traps(monkeypatch):
    """A reader's own kernel and settings, none of which may reach a chapter run in `mine`."""
    spec = {"argv": ["false", "{connection_file}"], "display_name": "other", "language": "python"}
    settings = "font.family: No Such Font\naxes.grid: True\nno.such.key: 1"
    files = {
        "jupyter/kernels/python3/kernel.json": json.dumps(spec),
        "ipython/profile_default/startup/exit.py": "import os; os._exit(1)",
        "matplotlibrc": settings,
        "mine/matplotlibrc": settings,
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    places = {"JUPYTER_PATH": "jupyter", "IPYTHONDIR": "ipython", "MATPLOTLIBRC": "matplotlibrc"}
    for variable, name in places.items():
        monkeypatch.setenv(variable, str(Path(name).resolve()))
    monkeypatch.setenv("MPLBACKEND", "agg")


def test_a_readers_run_has_their_parameters_and_not_their_settings(book, capsys, monkeypatch):
    chapter = book / "notebooks" / "line.py"
    check = """
import matplotlib.pyplot as plt
assert plt.rcParams["font.family"] == ["sans-serif"] and not plt.rcParams["axes.grid"]
plt.plot([1, 2]);
"""
    chapter.write_text(chapter.read_text() + check)
    lay_traps(monkeypatch)

    options = "-p slope 0.5 -p points 1,3 --scheduler unused --workers 3 --out mine"
    assert main(["chapter", "line", *options.split()]) == 0
    out, err = capsys.readouterr()
    assert Path(out.strip()) == Path("mine/line.ipynb")
    assert 'the text says "holds" but the run says "fails"' in err
    notebook = Path("mine/line.ipynb").read_text(encoding="utf-8")
    assert "It ends at 1.5, as Figure 1 shows" in notebook
    assert "differs from the text" in notebook and "scheduler unused 3" in notebook
    assert Path("mine/figures/line/plot.pdf").exists()
    assert (
        "image/png" in json.loads(notebook)["cells"][-3]["outputs"][-1]["data"]
    )  # before the checks


def test_a_copied_chapter_runs_from_anywhere_with_its_origins_profile(book, capsys):
    text = (book / "notebooks/line.py").read_text().replace("points = [1, 2]", "points = [1, 700]")
    Path("2 My-line.py").write_text(text, encoding="utf-8-sig", newline="\r\n")
    Path("runs/chapter_2_my_line-1").mkdir(parents=True)
    assert main(["chapter", "2 My-line.py", "--profile", "quick"]) == 0
    path = Path(capsys.readouterr().out.strip())
    assert path == Path("runs/chapter_2_my_line-2/chapter_2_my_line.ipynb")
    notebook = path.read_text(encoding="utf-8")
    assert "It ends at 0.7, as Figure 1 shows" in notebook and "See “Its slope”" in notebook
    assert "**Verdict: fails.** Its slope is |0.001|." in notebook
    links = set(re.findall(r"\]\((.+?)\)", notebook))
    assert len(links) == 3 and all((path.parent / link).is_file() for link in links)


def test_a_copy_prefers_the_profile_beside_it(book):
    Path("mine.py").write_text((book / "notebooks/line.py").read_text().replace('"line"', '"mine"'))
    assert Chapter("mine.py").profile("quick") == {"slope": "1e-3"}
    assert "(mine-slope)=" in Chapter("mine.py").prose
    Path("profiles/quick").mkdir(parents=True)
    Path("profiles/quick/mine.yml").write_text("slope: 5")
    assert Chapter("mine.py").profile("quick") == {"slope": 5}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"print(1)", "must have one cell tagged parameters, not 0"),
        (b'# %% tags=["parameters"]\nd = 2 * 50', "only name = literal, not d = 2 * 50"),
        (b'# %% tags=["parameters"]\nd = = 1', "only name = literal, not invalid syntax"),
        (b"\xff\xfe#\0", "a .py file in UTF-8"),
    ],
)
def test_a_file_that_is_no_chapter_is_refused_before_it_runs(book, capsys, content, message):
    Path("mine.py").write_bytes(content)
    assert main(["chapter", "mine.py"]) == 2
    assert message in capsys.readouterr().err and not Path("runs").exists()


def test_a_standard_run_fails_when_the_prose_is_wrong(book, capsys):
    chapter = book / "notebooks" / "line.py"
    warns = '\nimport warnings\nwarnings.warn("careful")\n'
    chapter.write_text(chapter.read_text().replace(', expect="fails"', "") + warns)
    assert main(["chapter", "line"]) == 1
    said = capsys.readouterr().err
    assert "The line is flat" in said and "careful" in said


def test_leaving_early_is_not_success(book, capsys):
    assert main(["chapter", "exits", "-p", "killed", "false"]) == 1
    assert "SystemExit" in capsys.readouterr().err


def test_a_kernel_that_cannot_start_says_why(book, capsys, monkeypatch):
    Path("ipykernel_launcher.py").write_text("raise ImportError('a broken installation')")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    assert main(["chapter", "exits"]) == 1
    assert "did not start: ImportError: a broken installation" in capsys.readouterr().err


def test_a_figure_runs_only_its_section_and_takes_its_formats_styles_and_size(book, capsys):
    assert main(["figures", "--list"]) == 0
    assert capsys.readouterr().out.split() == ["line/plot", "offline/absent"]
    Path("my.mplstyle").write_text("figure.facecolor: ff0000\nsavefig.dpi: 50")
    options = "--format svg,PNG --format csv --style talk --style my.mplstyle --size 6x4 --panel 2"
    assert main(["figures", "line/plot", *options.split()]) == 0
    files = [Path(f"figures/line-plot-2.{kind}") for kind in ("svg", "png", "csv")]
    assert list(map(Path, capsys.readouterr().out.split())) == files
    svg = files[0].read_text()
    assert 'width="432pt" height="288pt"' in svg
    assert "stroke-width: 3.2" in svg  # the talk's, on a line that the chapter drew by itself
    with Image.open(files[1]) as picture:
        assert picture.getpixel((0, 0))[:3] == (255, 0, 0)
    assert list(pd.read_csv(files[2])["y"]) == [7]


def test_a_figure_has_three_files_unless_asked(book):
    assert main(["figures", "plot", "--out", "mine", "--profile", "quick"]) == 0
    assert {path.suffix for path in Path("mine").iterdir()} == {".pdf", ".png", ".csv"}
    assert list(pd.read_csv("mine/line-plot.csv")["y"]) == [0.001, 0.002, 7]


@pytest.mark.parametrize(
    ("text", "default", "value"),
    [
        ("1:10:4", [0.5], [1.0, 4.0, 7.0, 10.0]),
        ("1:10:4", [5], [1, 4, 7, 10]),
        ("1e-3:1e-1:3:log", [0.5], [0.001, 0.01, 0.1]),
        ("2..4", [5], [2, 3, 4]),
        ("050", 5, 50),
        ("010,020", [5], [10, 20]),
        ("1e3", 5, 1000),
        ("1e-3", 0.5, 0.001),
        ("1", [0.5], [1.0]),
        ("[0.1, 0.2]", [0.5], [0.1, 0.2]),
        ("[[1, 2], [3]]", [[0.5]], [[1.0, 2.0], [3.0]]),
        ("['tied', direct]", ["tied"], ["tied", "direct"]),
        ("true", False, True),
        ("No", True, False),
        ("C:\\models,1", "text", "C:\\models,1"),
    ],
)
def test_parameters_have_the_syntax_of_the_other_commands(book, text, default, value):
    path = book / "notebooks" / "exits.py"
    path.write_text(path.read_text().replace("size = 1", f"size = {default!r}"))
    chapter = Chapter("exits")
    run = prepare(chapter, "standard", from_text(chapter, {"size": text}), Path("results"))
    assert repr(run.injected["size"]) == repr(value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("chapter lin", "one of line, offline, exits, PATH.py, not 'lin'"),
        ("chapter absent.py", "No such file"),
        ("chapter line -p slop 1", "one of slope, points, name, store, not 'slop'"),
        ("chapter line -p slope nan", "slope must be a finite number"),
        ("chapter line -p slope -1", "slope must be a finite number of at least 0"),
        ("chapter line -p slope 101", "slope must be at most 100"),
        ("chapter line -p points 1,x", "points must be of the same kind as [1, 2]"),
        ("chapter line -p points [", "points must be"),
        ("chapter exits -p size 1.5", "size must be a whole number"),
        ("chapter exits -p size 1:30", "size must be START:STOP:COUNT"),
        ("chapter exits -p size 1,2", "size must be a whole number"),
        ("chapter exits -p size true", "size must be a whole number"),
        ("chapter exits -p killed 2", "killed must be true or false"),
        ("chapter line -p points []", "points must be"),
        ("chapter line --workers 0", "--workers"),
        ("figures plot --format jpg", "format must be one of pdf, png, csv, svg, not 'jpg'"),
        ("figures plot --style poster", "style must be talk or a .mplstyle file"),
        ("figures plot --size 6", "size must be a width and a height"),
        ("figures plot --size 1920x1080", "size, in inches, must be"),
        ("figures plot --panel 0", "panel must be a whole number"),
        ("chapter line -p slope", "-p takes a name and a value"),
        ("chapter line --profile slow", "one of quick, standard, paper"),
        ("figures nothing", "one of line/plot, offline/absent"),
        ("figures", "either a figure's name or --list"),
        ("book --only nothing", "one of line, offline"),
    ],
)
def test_bad_input_gets_one_line(book, capsys, arguments, message):
    assert main(arguments.split()) == 2
    said = capsys.readouterr().err
    assert message in said and said.count("\n") == 1


def test_a_site_that_is_not_ours_is_left_alone(book):
    Path("_build/html").mkdir(parents=True)
    Path("_build/html/index.html").write_text("mine")
    assert main(["book"]) == 2
    assert Path("_build/html/index.html").read_text() == "mine"


def test_the_command_for_a_figure_leaves_the_library_to_its_kernel():
    script = (
        "import sys; from hdattention.cli import main; main(['figures', '--list'])\n"
        "sys.exit(' '.join({'matplotlib', 'numba', 'pandas', 'sphinx'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "model/first_curve" in done.stdout and done.stderr.strip() == ""


def test_without_the_extra_a_command_names_it():
    script = (
        "import sys; sys.modules['jupytext'] = None\n"
        "from hdattention.cli import main; sys.exit(main(['book']))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 2 and "'book' extra" in done.stderr
