import json
import re
import shutil
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from PIL import Image

from hdattention.cli import main
from hdattention_book import evidence, overlap, saved, site
from hdattention_book.execution import Execution
from hdattention_book.library import library_hash
from hdattention_book.sources import Chapter


def page(name):
    return BeautifulSoup(Path("_build/html", name).read_text(encoding="utf-8"), "html.parser")


def replace(path, old, new):
    assert old in path.read_text(encoding="utf-8")
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


def rows(element):
    return [[cell.text for cell in row("td")] for row in element.select("tbody tr")]


def download():
    return json.loads(Path("_build/html/_sources/chapters/line.ipynb").read_bytes())["cells"]


def check_the_first_page():
    index = page("index.html").article
    assert "The end is 4.00, the result (not run)" in index.text
    assert "was not made in this build" in index.text
    verdict = index.find("strong", string="Verdict:").parent
    assert verdict.text == "Verdict: holds. Its slope is |2.0|."
    assert verdict.a["href"] == "evidence.html#evidence-line"
    picture = index.select_one("figure a[href='chapters/line.html'] img")
    assert picture["alt"] == 'It rises: "fast".' and not picture.find_parent("figure").figcaption
    assert rows(index.select_one("table.verdicts"))[0] == ["A line", "Its slope is |2.0|.", "holds"]


def check_the_evidence():
    """The same table is folded at the chapter's end, and open on the book's page."""
    line = page("chapters/line.html").article
    (folded,) = line.select("details.checks:not([open])")
    section = page("evidence.html").find(id="evidence-line").parent
    for place in (folded, section):
        assert rows(place) == [
            ["The paper’s claim, within its assumptions", "", "", ""],
            ["The line is steep.", "slope: 2", "at least 1", "holds"],
            ["Where it stops holding", "", "", ""],
            ["The line is flat.", "slope: 2", "at most 0", "fails"],
        ]
    assert "There is no <network>." in page("evidence.html").article.text
    assert not folded.find_next("figure") and not line.select("div.admonition")
    lesson, _ = line.text.split("Verdict and checks")
    assert not re.search("Verdict|holds|profile", lesson)


def check_the_chapter():
    line = page("chapters/line.html").article
    assert "It ends at 4.0" in line.h1.find_next("p").text
    assert "Verdict: holds. Its slope is |2.0|." in line.text
    assert "Its name is <b>plain</b>" in line.text
    assert "mybinder" not in str(line) and str(Path.cwd()) not in str(line)
    assert "slope = 2.0" in line.select_one("details:not([open])").text
    assert line.select_one("div.live[data-kind=line] script").text == "move()"
    (figure,) = line.select("figure.result")
    assert "A line." in figure.figcaption.text and figure.img["alt"] == 'It rises: "fast".'
    assert [number.text.strip() for number in line.select(".caption-number")] == ["Fig. 1"]
    for tag, address in ((figure.img, "src"), (figure.source, "srcset")):
        with Image.open(Path("_build/html/chapters", tag[address])) as picture:
            assert (int(tag["width"]), int(tag["height"])) == picture.size


def check_the_way_to_the_source():
    """From a chapter's prose to the entry of a function that loads lazily, and on to its code."""
    link = page("chapters/line.html").article.find("a", title="hdattention.decompose")
    assert (link.text, link["href"]) == ("decompose()", "../index.html#hdattention.decompose")
    source = (
        page("index.html").find(id="hdattention.decompose").find("a", href=re.compile("^_modules"))
    )
    file, anchor = source["href"].split("#")
    assert "def decompose(" in page(file).find(id=anchor).text


def check_the_download():
    prose = "".join("".join(c["source"]) for c in download() if c["cell_type"] == "markdown")
    assert "as Figure 1 shows" in prose and "Kobayashi et al., arXiv:2410.23819" in prose
    assert "It is not `hdattention.decompose`." in prose
    assert 'not on PyPI: `pip install "PATH[book]"`' in prose
    assert 'src="data:image/png;base64,' in prose and "move()" not in prose
    outputs = [output for cell in download() for output in cell.get("outputs", [])]
    markdown = ["".join(output.get("data", {}).get("text/markdown", "")) for output in outputs]
    caption, last = filter(None, markdown)
    assert caption == "**Figure 1.** A line."  # with no link to a file that it lacks
    assert "".join(download()[-1]["source"]) == "report.evidence()"  # so a rerun renews these
    assert "| The line is steep. | slope: **2** | at least 1 | holds |" in last
    assert "| end | 4 |" in last
    plain = ["".join(output.get("data", {}).get("text/plain", "")) for output in outputs]
    assert plain[-3:] == ['It rises: "fast".', caption, last]


def add_a_copy(book):
    """As the guide says: copy a chapter, and list it."""
    shutil.copyfile(book / "notebooks/line.py", book / "notebooks/mine.py")
    replace(book / "notebooks/mine.py", "slope = 2.0", "slope = 3.0")
    replace(book / "_toc.yml", "]", ", {file: chapters/mine}]")


def check_the_copy():
    mine = page("chapters/mine.html").article
    assert "It ends at 6.0" in mine.text
    assert mine.find("a", href="#mine-slope") and mine.find("a", href="#mine-plot")
    for name, end in {"line": "4.0", "mine": "6.0"}.items():
        link = page(f"chapters/{name}.html").find("a", href=re.compile(r"\.csv$"))
        assert f",2.0,{end}\n" in Path("_build/html/chapters", link["href"]).read_text()


def test_a_build_with_faults_and_a_rebuild_of_its_pages(book, capsys, monkeypatch):
    chapter, mistakes = book / "notebooks" / "line.py", "{glue}`typo` {doc}`nowhere` It ends"
    add_a_copy(book)
    replace(chapter, "It ends", mistakes)
    assert main(["book"]) == 1
    said = capsys.readouterr().err
    assert "glued as typo" in said and "nowhere" in said
    assert "exits: The kernel died in code cell 2" in said
    assert "The kernel died" in page("chapters/exits.html").article.text
    offline = page("chapters/offline.html").article.text
    assert "There is no <network>." in offline and "Never shown" not in offline
    check_the_first_page()
    check_the_chapter()
    check_the_evidence()
    check_the_way_to_the_source()
    check_the_download()
    check_the_copy()

    # New prose, an address, and a file of the user's.
    replace(chapter, mistakes, "It stops")
    monkeypatch.setenv("HDATTENTION_REPOSITORY", "https://example.org/owner/name.git")
    Path("_build/html/CNAME").write_text("mine")
    assert main(["book", "--pages-only"]) == 0, capsys.readouterr().err
    assert "running" not in capsys.readouterr().err
    line = page("chapters/line.html")
    assert "It stops at 4.0" in line.text
    assert line.find("a", string="Source")["href"].startswith("https://example.org/owner/name/blob")
    assert "hdattention[book] @ git+https://example.org/owner/name@" in str(download()[1])
    assert Path("_build/html/CNAME").read_text() == "mine"
    assert main(["chapter", "line", "--out", "_build/html/_sources/chapters"]) == 2


def test_a_run_that_differs_from_the_text_says_so_first_and_unfolds_its_checks(tmp_path):
    check = {"kind": "check", "claim": "It is small.", "what": "gap", "measured": "2"}
    check |= {"tolerance": "at most 1", "verdict": "fails", "expected": "holds"}
    run = Execution(Chapter("model"), "standard", {}, tmp_path, library=library_hash())
    run.outputs = [[{"metadata": {"hdattention": check}}]]
    assert "In 1 of its checks this run differs from the text" in evidence.opening(run)
    closing = evidence.closing(run, [])
    assert '<details class="checks" open>' in closing and "the text says “holds”" in closing
    assert "differs from the text" in evidence.verdict_line(run)
    assert "It is small." in run.problems(strict=True)[0]


@pytest.mark.parametrize(
    ("options", "edit", "said"),
    [
        ("--pages-only", None, "line: kept from the last build"),
        ("--pages-only", "caption", "line: running"),
        ("--pages-only --profile quick", None, "not run, since no quick run is kept"),
        ("--only offline", "caption", "line: shown as not run, since its code has changed"),
        ("--reuse", None, "line: kept from the last build"),
        ("--reuse", "caption", "line: running"),
        ("--reuse", "library", "line: running"),
    ],
)
def test_what_a_second_build_runs(book, capsys, monkeypatch, tmp_path, options, edit, said):
    monkeypatch.setattr(overlap.Kernel, "execute", lambda *_, **__: None)
    monkeypatch.setattr(site, "write_sources", lambda *_: None)
    monkeypatch.setattr(site, "render", lambda source, html, *_: html.mkdir())
    main(["book"])
    first = Execution(Chapter("line"), "standard", {}, tmp_path)
    first.library = "older" if edit == "library" else library_hash()
    saved.save(first, Path("_build/chapters"))
    if edit == "caption":
        replace(book / "notebooks" / "line.py", '"A line."', '"Edited."')
    capsys.readouterr()
    assert main(["book", *options.split()]) == 0
    assert said in capsys.readouterr().err
