import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from bs4 import BeautifulSoup

from hdattention.cli import main


def page(name):
    return BeautifulSoup(Path("_build/html", name).read_text(encoding="utf-8"), "html.parser")


def test_a_build_and_a_rebuild_of_its_pages(book, capsys, monkeypatch):
    assert main(["book"]) == 0, capsys.readouterr().err
    index, line = page("index.html").article, page("chapters/line.html")
    assert "The end is 4.00, the result (not run)" in index.text
    assert "was not made in this build" in index.text
    assert [badge.text for badge in index.select(".badge-verdict")] == ["holds", "fails", "not run"]
    assert "Verdict: in part" in line.text and "Its name is <b>plain</b>" in line.text
    assert line.select_one("picture img")["alt"] == 'It rises: "fast".'
    assert "mybinder" not in str(line) and str(Path.cwd()) not in str(line)
    offline = page("chapters/offline.html").article.text
    assert "There is no <network>." in offline and "Never shown" not in offline

    # New prose, a mistake in it, an address, and a file of the user's.
    chapter = book / "notebooks" / "line.py"
    chapter.write_text(
        chapter.read_text().replace("It ends", "{glue}`typo` {doc}`nowhere` It stops")
    )
    monkeypatch.setenv("HDATTENTION_REPOSITORY", "https://example.org/owner/name.git")
    Path("_build/html/CNAME").write_text("mine")
    capsys.readouterr()
    assert main(["book", "--pages-only"]) == 1
    said = capsys.readouterr().err
    assert "running" not in said and "glued as typo" in said and "nowhere" in said
    line = page("chapters/line.html")
    assert "It stops at 4.0" in line.text
    assert line.find("a", string="Source")["href"].startswith(
        "https://example.org/owner/name/blob/"
    )
    assert Path("_build/html/CNAME").read_text() == "mine"
    assert main(["chapter", "line", "--out", "_build/html/_sources/chapters"]) == 2


def test_a_readers_run_finishes_and_shows_a_changed_verdict(book, capsys, monkeypatch):
    other = Path("jupyter/kernels/python3")
    other.mkdir(parents=True)
    spec = {"argv": ["false", "{connection_file}"], "display_name": "other", "language": "python"}
    (other / "kernel.json").write_text(json.dumps(spec))
    monkeypatch.setenv("JUPYTER_PATH", str(Path("jupyter").resolve()))
    Path("runs/line-1").mkdir(parents=True)

    arguments = ["-p", "slope", "0.5", "-p", "points", "1,3", "--scheduler", "unused"]
    assert main(["chapter", "line", *arguments]) == 0
    out, err = capsys.readouterr()
    assert Path(out.strip()) == Path("runs/line-2/line.ipynb")
    assert 'the text says "holds" but the run says "fails"' in err
    notebook = Path(out.strip()).read_text(encoding="utf-8")
    assert "It ends at 1.5, as Figure “plot” shows" in notebook
    assert "differs from the text" in notebook and "scheduler unused" in notebook
    assert Path("runs/line-2/figures/line/plot.pdf").exists()


def test_a_standard_run_fails_when_the_prose_is_wrong(book, capsys):
    chapter = book / "notebooks" / "line.py"
    warns = '\nimport warnings\nwarnings.warn("careful")\n'
    chapter.write_text(chapter.read_text().replace(', expect="fails"', "") + warns)
    assert main(["chapter", "line"]) == 1
    said = capsys.readouterr().err
    assert "The line is flat" in said and "careful" in said


def test_leaving_early_is_not_success(book, capsys):
    assert main(["chapter", "exits"]) == 1
    assert "SystemExit" in capsys.readouterr().err


def test_figures(book, capsys):
    assert main(["figures", "--list"]) == 0
    assert capsys.readouterr().out.split() == ["line/plot", "offline/absent"]
    assert main(["figures", "plot", "--out", "mine", "--profile", "quick"]) == 0
    assert {path.suffix for path in Path("mine").iterdir()} == {".pdf", ".png", ".csv"}
    assert list(pd.read_csv("mine/line-plot.csv")["y"]) == [0.001, 0.002]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("chapter lin", "one of line, offline, exits, not 'lin'"),
        ("chapter line -p slop 1", "one of slope, points, name, store, not 'slop'"),
        ("chapter line -p slope nan", "slope must be a finite number"),
        ("chapter line -p slope -1", "slope must be a finite number of at least 0"),
        ("chapter line -p slope 101", "slope must be at most 100"),
        ("chapter line -p points 1,x", "points must be of the same kind as [1, 2]"),
        ("chapter line -p points [", "points must be"),
        ("chapter exits -p size 1.5", "size must be a whole number"),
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


def test_without_the_extra_a_command_names_it():
    script = (
        "import sys; sys.modules['jupytext'] = None\n"
        "from hdattention.cli import main; sys.exit(main(['book']))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 2 and "'book' extra" in done.stderr
