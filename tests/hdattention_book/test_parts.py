import dataclasses
import shlex
import threading
import time
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import nbformat
import pytest

from hdattention_book import folders, library, markup, overlap, saved
from hdattention_book.compute import Compute
from hdattention_book.execution import Execution
from hdattention_book.parameters import prepare
from hdattention_book.repository import Repository
from hdattention_book.sources import PROFILES, Chapter, chapter_names, listed_chapters


@pytest.mark.parametrize("name", chapter_names())
def test_each_chapter_is_listed_and_has_valid_profiles(name):
    assert name in listed_chapters() and Chapter(name).origin == name
    quick, standard, paper = (
        prepare(Chapter(name), each, {}, Path()).parameters for each in PROFILES
    )
    assert quick and quick != paper and standard == {}


def test_glue_is_filled_in_prose_and_directives_but_not_in_code():
    code = "``{glue}`a` ``\n````md\n```{note}\n{glue}`a`\n```\n````\n"
    text = code + ":::{note}\n$x = {glue}`a`$ {glue}`a:.0%` {glue}`b` {glue}`a:q`\n:::"
    problems = []
    filled = markup.fill(text, {"a": -1e-5}.__getitem__, "page", problems)
    assert filled == code + ":::{note}\n$x = −1e−5$ 0% ?? ??\n:::"
    assert problems == ["page: nothing is glued as b", "page: q is not a format for a"]


def test_myst_becomes_plain_markdown():
    text = """(here)=
See {eq}`e`, {doc}`../notation`, {ref}`this <here>`, [that](../api.md) and {cite:p}`key`.

$$
x
$$ (e)

::::{admonition} Solution
:class: dropdown
:::{note}
Inside.
:::
::::"""
    names = {"notation": "“Notation”", "key": "A et al.", "e": "1"}
    assert (markup.labels(text), markup.labels(text, "math_block_label")) == (["here"], ["e"])
    assert markup.plain(text, names, str).split("\n") == [
        "See (1), “Notation”, this, that and (A et al.).",
        *["", "$$", "x", r"\tag{1}$$", ""],
        *["<details><summary>Solution</summary>", "", "> **Note**", "> ", "> Inside.", ""],
        "</details>",
    ]


def test_a_saved_run_serves_only_the_same_code_and_parameters(book, tmp_path):
    def run(profile="standard", **parameters):
        return Execution(Chapter("line"), profile, parameters, tmp_path)

    saved.save(dataclasses.replace(run(), seconds=7, library="older"), tmp_path)
    earlier, same = saved.earlier(run(), tmp_path)
    assert same and earlier.seconds == 7 and earlier.stale
    assert saved.earlier(run("quick"), tmp_path) == (None, False)
    assert not saved.earlier(run(slope=3), tmp_path)[1]
    chapter = book / "notebooks" / "line.py"
    chapter.write_text(chapter.read_text().replace("at_least=1", "at_least=2"))
    assert not saved.earlier(run(), tmp_path)[1]
    saved.save(run(), tmp_path)
    saved.outdate(run(), tmp_path)
    earlier, same = saved.earlier(run(), tmp_path)
    assert earlier and not same


@pytest.mark.parametrize(
    ("file", "counts"),
    [
        ("library/theory/solver.py", True),
        ("library/plotting/book.mplstyle", True),
        ("build/kernel.py", True),
        ("library/__pycache__/solver.pyc", False),
        ("build/_book/book/index.md", False),
    ],
)
def test_a_run_is_stale_once_the_code_that_made_it_changes(
    book, tmp_path, monkeypatch, file, counts
):
    monkeypatch.setattr(library, "PACKAGES", [tmp_path / "library", tmp_path / "build"])
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("before")
    run = Execution(Chapter("line"), "standard", {}, tmp_path, library=library.library_hash())
    assert not run.stale
    (tmp_path / file).write_text("edited")
    assert run.stale == counts


def test_a_notebook_names_a_linked_function_in_full():
    roles = "{py:func}`a.b.f`, {py:func}`~a.b.f`, {func}`the blur <a.b.f>`, {math}`a <b>`"
    assert markup.plain(roles, {}, str) == "`a.b.f`, `a.b.f`, the blur (`a.b.f`), $a <b>$"


def test_binder_opens_a_notebook_that_its_image_holds(book):
    script = (Path(__file__).parents[2] / "postBuild").read_text(encoding="utf-8")
    exec(shlex.split(script.splitlines()[-1])[-1])
    link = Repository("https://example.org/owner/name", "HEAD").binder("line")
    path = book / parse_qs(urlsplit(link).query)["labpath"][0]
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    figure, _, last = (cell.source for cell in notebook.cells[-3:])
    assert path.suffix == ".ipynb" and "report.figure" in figure and last == "report.evidence()"
    assert "{glue}" not in path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("profile", "gigabytes", "chapters"),
    [("standard", 64, 4), ("standard", 6, 2), ("quick", 1, 1), ("paper", 64, 1)],
)
def test_chapters_overlap_within_cores_and_memory(monkeypatch, profile, gigabytes, chapters):
    monkeypatch.setattr(overlap, "memory_limit", lambda: gigabytes * 10**9)
    assert overlap.at_once(profile, 4) == chapters


@pytest.mark.parametrize(
    ("chapters", "slots", "cores", "workers"),
    [(4, 2, 2, [1, 1, 2, 2]), (3, 1, 8, [8, 8, 8]), (3, 3, 16, [12, 12, 12]), (0, 1, 2, [])],
)
def test_chapters_divide_the_cores_but_for_the_last(chapters, slots, cores, workers):
    assert overlap.workers_of_each(chapters, slots, cores) == workers


def test_two_chapters_run_at_once(book, tmp_path, monkeypatch):
    runs = [Execution(Chapter(name), "standard", {}, tmp_path) for name in chapter_names()]
    pair, ended = threading.Barrier(2, timeout=60), []

    def execute(kernel, *_):
        if kernel.run is not runs[2]:  # which has the least code, and so waits
            pair.wait()

    monkeypatch.setattr(overlap.Kernel, "execute", execute)
    with overlap.running(runs, tmp_path, 2, Compute(), lambda run: None, ended.append):
        assert len(ended) >= 2
    assert set(ended) == set(runs) and all(run.shared for run in runs)


def test_an_interrupted_build_ends_its_kernels(book, tmp_path):
    chapter, begun = book / "notebooks" / "exits.py", tmp_path / "begun"
    waits = f"open({str(begun)!r}, 'w'); __import__('time').sleep(3600)"
    chapter.write_text(chapter.read_text().replace("import os", waits))
    run = Execution(Chapter("exits"), "standard", {}, tmp_path)
    other, ended = Execution(Chapter("offline"), "standard", {}, tmp_path), []
    vars(other.chapter)["cells"] = other.chapter.cells[:2]  # so that it frees its slot at once
    with (
        pytest.raises(KeyboardInterrupt),
        overlap.running([run, other], tmp_path, 2, Compute(), id, ended.append),
    ):
        while not (begun.exists() or run.not_run):
            time.sleep(0.05)
        raise KeyboardInterrupt
    assert "The kernel died" in run.not_run and ended == [other]


def test_publishing_removes_only_what_the_last_build_wrote(tmp_path):
    site = tmp_path / "site"
    folders.claim(site)
    (site / "mine.txt").touch()
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.html").touch()
        folders.publish(tmp_path / name, site)
    assert {path.name for path in site.iterdir()} == {"new.html", "mine.txt", folders.MANIFEST}
