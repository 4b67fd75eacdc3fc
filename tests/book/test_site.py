"""The built site's files, without a browser."""

import functools
import re
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
import pytest
import yaml
from bs4 import BeautifulSoup

pytestmark = pytest.mark.site


@functools.cache
def parsed(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def test_every_link_and_anchor_leads_somewhere(site, page_name):
    broken = []
    for tag in parsed(site / page_name).select("a[href], link[href], [src], [srcset]"):
        link = urlsplit(tag.get("href") or tag.get("src") or tag.get("srcset") or "")
        if link.scheme or link.netloc:
            continue
        target = (
            ((site / page_name).parent / unquote(link.path)).resolve()
            if link.path
            else site / page_name
        )
        if not target.is_file() or (
            link.fragment and not parsed(target).find(id=unquote(link.fragment))
        ):
            broken.append(link.geturl())
    assert broken == []


def test_every_entry_of_the_api_links_to_its_source_within_the_site(site):
    entries = parsed(site / "api.html").select("dl.py:not(.attribute, .property) > dt")
    assert len(entries) > 50
    assert [entry["id"] for entry in entries if not entry.select("a[href^='_modules/']")] == []


def test_the_source_links_back_to_the_api(site):
    pages = (path.read_text(encoding="utf-8") for path in site.glob("_modules/**/*.html"))
    names = {name for page in pages for name in re.findall(r'api\.html#([\w.]+)">\[docs', page)}
    assert "hdattention.solve" in names
    assert names - {entry["id"] for entry in parsed(site / "api.html").select("dt[id]")} == set()


def test_downloaded_notebooks_are_plain_and_name_no_local_path(site):
    notebooks = list(site.glob("_sources/chapters/*.ipynb"))
    assert len(notebooks) == len(list(site.glob("chapters/*.html"))) > 0
    for path in notebooks:
        notebook = nbformat.read(path, as_version=4)
        nbformat.validate(notebook)
        prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
        assert [mark for mark in ("}`", ":::", "```{") if mark in prose] == [], path.name
        assert f"{Path.cwd()}/" not in path.read_text(encoding="utf-8")


def test_the_workflow_publishes_only_if_the_real_transformers_were_run(site, tmp_path):
    workflow = Path(__file__).parents[2] / ".github/workflows/pages.yml"
    *_, guard, upload = yaml.safe_load(workflow.read_text())["jobs"]["build"]["steps"]
    assert "upload-pages" in upload["uses"]
    page = tmp_path / "_build/html/chapters/real_transformers.html"
    page.parent.mkdir(parents=True)
    for content, code in [((site / "chapters" / page.name).read_bytes(), 0), (b"Not run.", 1)]:
        page.write_bytes(content)
        assert subprocess.run(["bash", "-ec", guard["run"]], cwd=tmp_path).returncode == code
