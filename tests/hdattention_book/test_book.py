import json
import re
import shutil
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from PIL import Image

from hdattention.cli import main
from hdattention_book import fragments, overlap, saved, site
from hdattention_book.execution import Execution
from hdattention_book.library import library_hash
from hdattention_book.sources import Chapter


def page(name):
    return BeautifulSoup(Path("_build/html", name).read_text(encoding="utf-8"), "html.parser")


def replace(path, old, new):
    assert old in path.read_text(encoding="utf-8")
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


def download():
    return json.loads(Path("_build/html/_sources/chapters/line.ipynb").read_bytes())["cells"]


def check_the_first_page():
    index = page("index.html").article
    assert "The end is 4.00, the result (not run)" in index.text
    assert "was not made in this build" in index.text
    assert "Some tolerances were set after a first look" in index.text
    (claim,) = index.select("table.verdicts tbody tr")
    assert [cell.text for cell in claim("td")] == [
        "Lines are steep",
        "Its slope is |2.0|.",
        "holds",
    ]
    limits = index.find(string="Where they stop holding").find_next("ul")
    assert limits.text.strip() == "fails: The line is flat. (slope: 2)"
    assert limits.a["href"] == "chapters/line.html#line-check-2"
    folded = index.select("details:not([open])")
    assert [each.summary.text for each in folded[:2]] == ["A line: holds", "Offline: not run"]
    assert [badge.text for badge in folded[0].select(".badge-verdict")] == ["holds", "fails"]


def check_the_chapter():
    line = page("chapters/line.html").article
    top = " ".join(line.select_one(".verdict").text.split())
    assert (
        "Verdict: holds Its slope is |2.0|. Where it stops holding fails: The line is flat" in top
    )
    assert "Checks: holds (1), fails (1)" in top and "In one sentence" not in line.text
    assert "Its name is <b>plain</b>" in line.text
    assert "mybinder" not in str(line) and str(Path.cwd()) not in str(line)
    assert "slope = 2.0" in line.select_one("details:not([open])").text
    assert line.select_one("div.live[data-kind=line] script").text == "move()"
    lead, numbered = line.select("figure.result")
    assert lead.find_next(class_="verdict") and not lead.find_previous(class_="cell")
    assert lead.find("a", href=f"#{numbered['id']}") and "A line." in lead.figcaption.text
    assert [number.text.strip() for number in line.select(".caption-number")] == ["Fig. 1"]
    assert lead.img["alt"] == 'It rises: "fast".'
    for tag, address in ((lead.img, "src"), (lead.source, "srcset")):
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
    assert markdown[0].startswith("For the text: end = 4")  # which a rerun renews
    assert markdown[-1] == "**Figure 1.** A line."  # with no link to a file that it lacks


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
    monkeypatch.setattr(fragments, "PAPER", {"line": "Lines are steep"})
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
