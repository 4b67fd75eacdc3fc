import dataclasses
import json
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from PIL import Image

from hdattention.cli import main
from hdattention.publish import fragments, overlap, site
from hdattention.publish.execution import Execution, library_hash
from hdattention.publish.sources import Chapter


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
    (claim,) = index.select("table.paper-claims tbody tr")
    assert [cell.text for cell in claim("td")] == ["Lines are steep", "1 of 2", "in part"]
    folded = index.select("details:not([open])")
    assert [each.summary.text for each in folded[:2]] == [
        "A line: 1 of 2 checks hold",
        "Offline: not run",
    ]
    assert [badge.text for badge in folded[0].select(".badge-verdict")] == ["holds", "fails"]


def check_the_chapter():
    line = page("chapters/line.html").article
    assert "Verdict: in part" in line.text and "Its name is <b>plain</b>" in line.text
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


def check_the_download():
    prose = "".join("".join(c["source"]) for c in download() if c["cell_type"] == "markdown")
    assert "as Figure 1 shows" in prose and "Kobayashi et al., arXiv:2410.23819" in prose
    assert 'not on PyPI: `pip install "PATH[book]"`' in prose
    assert 'src="data:image/png;base64,' in prose and "move()" not in prose
    outputs = [output for cell in download() for output in cell.get("outputs", [])]
    markdown = ["".join(output.get("data", {}).get("text/markdown", "")) for output in outputs]
    assert markdown[0].startswith("<!-- end = 4") and list(outputs[0]["data"]) == ["text/markdown"]
    assert markdown[-1].startswith("**Figure 1.** A line.")


def test_a_build_with_faults_and_a_rebuild_of_its_pages(book, capsys, monkeypatch):
    monkeypatch.setattr(fragments, "PAPER", {"line": "Lines are steep"})
    chapter, mistakes = book / "notebooks" / "line.py", "{glue}`typo` {doc}`nowhere` It ends"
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
    check_the_download()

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
    ("options", "caption", "said"),
    [
        ("--pages-only", "A line.", "line: kept from the last build"),
        ("--pages-only", "Edited.", "line: running"),
        ("--pages-only --profile quick", "A line.", "not run, since no quick run is kept"),
        ("--only offline", "Edited.", "line: shown as not run, since its code has changed"),
        ("--reuse", "A line.", "line: kept from the last build"),
        ("--reuse", "Edited.", "line: running"),
    ],
)
def test_what_a_second_build_runs(book, capsys, monkeypatch, tmp_path, options, caption, said):
    monkeypatch.setattr(overlap.Kernel, "execute", lambda *_, **__: None)
    monkeypatch.setattr(site, "render", lambda *_: book / "book")
    main(["book"])
    first = Execution(Chapter("line"), "standard", {}, tmp_path)
    dataclasses.replace(first, library=library_hash()).save(Path("_build/chapters"))
    replace(book / "notebooks" / "line.py", '"A line."', f'"{caption}"')
    capsys.readouterr()
    assert main(["book", *options.split()]) == 0
    assert said in capsys.readouterr().err
