"""The Python that a page calls. tests/book/test_python.py runs it in a browser."""

import json
import subprocess
import sys

import numpy as np
import pytest

import hdattention as hd
from hdattention import live
from hdattention.live import cells, laboratory, panels, pictures
from hdattention.live.page import answer
from hdattention_book.sources import Chapter, listed_chapters, tags

SETTING = {"target": "marchenko_pastur", "kappa0": 0.5, "student": "tied", "width": 1, "beta": 1}
SETTING |= {"alpha": 1, "weight_decay": 0.1, "noise": 0.5}
PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), alpha=1, weight_decay=0.1, noise=0.5)
AS_IN_A_PAGE = """
import json, sys
absent = "scipy numba pandas psutil threadpoolctl joblib tqdm matplotlib IPython"
sys.modules.update(dict.fromkeys(absent.split()))
from hdattention.live.page import answer
print(json.dumps([answer("run", json.dumps(call), len) for call in json.load(sys.stdin)]))
"""


def call(name, **given):
    news = []
    result = answer(name, json.dumps(given), lambda text: news.append(json.loads(text)))
    return json.loads(result), news


def run(code, fresh=False):
    result, news = call("run", code=code, section="test", fresh=fresh)
    return result.get("error"), "".join(piece.get("text", "") for piece in news), news


def test_every_tagged_cell_of_the_book_runs_with_numpy_alone():
    calls = []
    for chapter in map(Chapter, listed_chapters()):
        (parameters,) = (cell for cell in chapter.code if "parameters" in tags(cell))
        section = []
        for cell in chapter.cells:
            if cell.cell_type == "markdown" and "\n## " in f"\n{cell.source}":
                section = []
            elif "run-in-page" in tags(cell):
                if not section:
                    calls.append({"code": parameters.source, "section": "", "fresh": True})
                section.append(cell)
                calls.append({"code": cell.source, "section": "", "fresh": False})
    command = [sys.executable, "-c", AS_IN_A_PAGE]
    results = json.loads(subprocess.check_output(command, input=json.dumps(calls), text=True))
    assert len(results) > 8 and set(results) == {"{}"}


def test_a_section_keeps_its_names_until_it_starts_afresh():
    assert run("x = 6", fresh=True)[:2] == (None, "")
    assert run("print('x is'); x * 7")[:2] == (None, "x is\n42\n")
    assert run("x", fresh=True)[0] == "Line 1: NameError: name 'x' is not defined"


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("1\nif", "Line 2: SyntaxError: invalid syntax"),
        ("import sys\nsys.exit()", "Line 2: SystemExit"),
        ("def f(): f()\nf()", "Line 2: RecursionError"),
        ("import no_such_package", "Line 1: this needs no_such_package"),
        ("import hdattention as hd\nhd.MarchenkoPastur(-1)", "Line 2: InputError: kappa0 must be"),
    ],
)
def test_an_error_comes_in_words_with_its_line(code, error):
    assert run(code)[0].startswith(error)


def test_output_is_bounded_and_each_warning_comes_once():
    _, text, news = run("for _ in range(3): print('x' * 9000)")
    assert len(text) == cells.MAX_CHARACTERS and "left out" in news[-1]["warning"]
    _, _, news = run("from hdattention import live\nfor _ in range(20): live.curves([1], {1: [1]})")
    assert [next(iter(piece)) for piece in news] == ["panel"] * cells.MAX_PANELS + ["warning"]
    code = "import warnings\nwarnings.simplefilter('always')\nfor _ in 'ab': warnings.warn('Hm.')"
    assert run(code)[2] == [{"warning": "Hm."}]


def test_a_solve_that_does_not_converge_is_an_error_and_no_row(monkeypatch):
    def solve(*_, **__):
        raise hd.ConvergenceError("state evolution did not converge")

    monkeypatch.setattr(laboratory.hd, "solve", solve)
    assert call("solve", setting=SETTING)[0] == {"error": "state evolution did not converge"}


def test_training_is_seen_at_each_step_and_is_the_run_of_simulate():
    end, steps = call("train", setting=SETTING, d=10, seed=3)
    recorded = hd.simulate(PROBLEM, 10, 3, record=True)
    assert [step["step"] for step in steps] == list(range(recorded.steps + 1))
    seen = np.array([step["eigenvalues"][::-1] for step in steps])
    assert seen[:-1] == pytest.approx(recorded.history.eigenvalues[:-1], rel=1e-4, abs=1e-6)
    assert end["converged"] and end["test_error"] == pytest.approx(recorded.test_error)


@pytest.mark.parametrize("options", [{"optimizer": "amp"}, {"store": "results"}, {"watch": 1}])
def test_a_run_that_could_not_be_watched_is_refused(options):
    with pytest.raises(hd.InputError, match="watch must be a function"):
        hd.simulate(PROBLEM, 10, **({"watch": print} | options))


@pytest.mark.parametrize("changes", [{}, {"model": "direct"}, {"weight_decay": 100}])
def test_a_spectrum_holds_all_of_the_law_and_all_of_the_run(changes):
    problem, drawn = PROBLEM.replace(**changes), []
    solution, trained = hd.solve(problem), hd.simulate(problem, 10)
    with panels.sent_to(drawn.append):
        live.spectrum(solution, trained)
    row = drawn[0]["row"]
    assert sum(row["law"]["bins"]) == pytest.approx(solution.rank, abs=1e-4)
    assert (sum(row["bars"]), row["zeros"]) == pytest.approx((trained.rank, 1 - trained.rank))


def test_curves_break_at_what_is_not_finite_and_refuse_what_does_not_match():
    drawn = []
    with panels.sent_to(drawn.append):
        live.curves([1, 2, 3], {"a": [4, np.nan, -1]})
    assert drawn[0]["lines"] == [[{"x": 1, "y": 4}, None, {"x": 3, "y": -1}]]
    for at, lines in [([1, 2], {"a": [1]}), ([1], [1]), ([], {"a": []}), ([1], {"a": [np.inf]})]:
        with pytest.raises(hd.InputError):
            live.curves(at, lines)


def test_a_notebook_gets_a_picture_with_the_data_for_the_page(monkeypatch):
    shown = []
    monkeypatch.setattr(
        "IPython.display.display", lambda bundle, **more: shown.append(bundle | more)
    )
    live.curves([1, 2], {"a": [3, 4]})
    live.spectrum(hd.solve(PROBLEM), hd.simulate(PROBLEM, 10))
    records = [each["metadata"][pictures.RECORD] for each in shown]
    assert [record["panel"]["kind"] for record in records] == ["curves", "law"]
    assert all(each["image/png"].startswith("iVBOR") for each in shown)  # "\x89PNG" in base 64
