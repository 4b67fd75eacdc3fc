import pytest

from hdattention.publish import folders, markup
from hdattention.publish.execution import Execution
from hdattention.publish.parameters import resolve
from hdattention.publish.sources import PROFILES, Chapter, chapter_names, listed_chapters


@pytest.mark.parametrize("name", chapter_names())
def test_each_chapter_is_listed_and_has_valid_profiles(name):
    assert name in listed_chapters()
    quick, standard, paper = (resolve(Chapter(name), profile, {}) for profile in PROFILES)
    assert quick and quick != paper and standard == {}


def test_glue_is_filled_in_prose_and_directives_but_not_in_code():
    code = "``{glue}`a` ``\n````md\n```{note}\n{glue}`a`\n```\n````\n"
    text = code + ":::{note}\n$x = {glue}`a`$ {glue}`a:.0%` {glue}`b` {glue}`a:q`\n:::"
    problems = []
    filled = markup.fill(text, {"a": -1e-5}.__getitem__, problems)
    assert filled == code + ":::{note}\n$x = −1e−5$ −0% ?? ??\n:::"
    assert problems == ["nothing is glued as b", "q is not a format for a"]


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
    names = {"notation": "“Notation”", "key": "A et al."}
    assert markup.plain(text, names, markup.equation_numbers(text)).split("\n") == [
        "See (1), “Notation”, this, that and (A et al.).",
        *["", "$$", "x", r"\tag{1}$$", ""],
        *["<details><summary>Solution</summary>", "", "> **Note**", ">", "> Inside.", "", ""],
        "</details>",
    ]


def test_a_saved_run_serves_only_the_same_code_and_parameters(book, tmp_path):
    saved, chapter = tmp_path / "run.json", book / "notebooks" / "line.py"
    Execution(Chapter("line"), "standard", {}, seconds=7, library="older").save(saved)
    earlier = Execution(Chapter("line"), "standard", {}).earlier(saved)
    assert earlier.seconds == 7 and earlier.stale
    assert Execution(Chapter("line"), "standard", {"slope": 3}).earlier(saved) is None
    chapter.write_text(chapter.read_text().replace("at_least=1", "at_least=2"))
    assert Execution(Chapter("line"), "standard", {}).earlier(saved) is None


def test_publishing_removes_only_what_the_last_build_wrote(tmp_path):
    site = tmp_path / "site"
    folders.claim(site)
    (site / "mine.txt").touch()
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.html").touch()
        folders.publish(tmp_path / name, site)
    assert {path.name for path in site.iterdir()} == {"new.html", "mine.txt", folders.MANIFEST}
