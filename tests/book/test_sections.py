"""Every figure can be drawn from the set-up and its own section, and is then the book's figure.

And every cell of a downloaded notebook can be run twice.
"""

import ast
import json

import matplotlib.pyplot as plt
import nbformat
import pandas as pd
import pytest

from hdattention import plotting, report
from hdattention_book.parameters import prepare
from hdattention_book.sources import Chapter, listed_chapters

pytestmark = pytest.mark.site


def sections():
    """Each section's cells and figures. Those of its last figure begin with those of the others."""
    for chapter in map(Chapter, listed_chapters()):
        needs = {name: set(chapter.needs(name)) for name in chapter.figures}
        for cells in dict.fromkeys(map(frozenset, needs.values())):
            if not any(cells < others for others in needs.values()):
                names = [name for name in needs if needs[name] <= cells]
                label = f"{chapter.name}/{'+'.join(names)}"
                yield pytest.param(chapter, sorted(cells), names, id=label)


@pytest.mark.parametrize(("chapter", "cells", "names"), list(sections()))
def test_a_section_runs_alone(site, chapter, cells, names, tmp_path, monkeypatch):
    run = prepare(chapter, "quick", {}, site.parents[1] / "store")  # as `make chapters` leaves it
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("HDATTENTION_EXPORT", json.dumps({"formats": ["csv"]}))
    namespace = {"__name__": "__main__"}
    with plotting.style():  # as in the build's kernel
        for i in cells:
            exec(compile(chapter.code[i].source, f"code cell {i + 1}", "exec"), namespace)
            if "parameters" in chapter.code[i].metadata.get("tags", []):
                namespace |= run.injected
    for name in names:
        path = f"figures/{chapter.name}/{name}.csv"
        in_the_book = pd.read_csv(site.parent / "chapters" / path)
        pd.testing.assert_frame_equal(pd.read_csv(path), in_the_book, rtol=1e-6, atol=1e-9)


def downloaded(site, name):
    notebook = nbformat.read(site / f"_sources/chapters/{name}.ipynb", as_version=4)
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


@pytest.mark.parametrize("name", listed_chapters())
def test_a_cell_shows_the_same_when_it_is_run_again(site, name, tmp_path, monkeypatch, capsys):
    """With the build's store, and with no picture drawn, this is mostly reading."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("HDATTENTION_EXPORT", json.dumps({"formats": ["csv"]}))
    monkeypatch.setattr(report.chapter, "display", lambda *bundle, **more: print(bundle, more))
    namespace, changed = {"__name__": "__main__"}, []
    with plt.rc_context():
        for number, cell in enumerate(downloaded(site, name), 1):
            shown = []
            for _ in range(2):
                exec(compile(cell.source, f"code cell {number}", "exec"), namespace)
                shown.append(capsys.readouterr().out)
            namespace["store"] = str(site.parents[1] / "store")
            if shown[0] != shown[1]:
                changed.append(cell.source)
    plt.close("all")
    assert changed == []


@pytest.mark.parametrize("name", listed_chapters())
def test_no_cell_takes_the_name_of_a_function(site, name):
    """Otherwise a cell that calls it works once, and not after the later cells have run."""
    lines = [line for cell in downloaded(site, name) for line in ast.parse(cell.source).body]
    functions = [line.name for line in lines if isinstance(line, ast.FunctionDef)]
    assert set(functions) & {each for line in lines for each in assigned(line)} == set()
    assert len(set(functions)) == len(functions)


def assigned(node):
    """The global names that a statement assigns to."""
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, ast.FunctionDef | ast.Lambda | ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from assigned(child)
