import functools
import os
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

pytestmark = pytest.mark.site

SITE = Path(os.environ.get("HDATTENTION_SITE") or "no site")
PAGES = sorted(
    path.relative_to(SITE).as_posix()
    for path in [*SITE.glob("*.html"), *SITE.glob("chapters/*.html")]
) or ["index.html"]


@functools.cache
def parsed(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


@pytest.mark.parametrize("name", PAGES)
def test_every_link_and_anchor_leads_somewhere(site, name):
    broken = []
    for tag in parsed(site / name).select("a[href], link[href], [src], [srcset]"):
        link = urlsplit(tag.get("href") or tag.get("src") or tag.get("srcset") or "")
        if link.scheme or link.netloc:
            continue
        target = ((site / name).parent / unquote(link.path)).resolve() if link.path else site / name
        if not target.is_file() or (
            link.fragment and not parsed(target).find(id=unquote(link.fragment))
        ):
            broken.append(link.geturl())
    assert broken == []


@pytest.mark.parametrize("name", PAGES)
def test_a_page_reads_well_on_a_phone(phone, name):
    phone.goto(name)
    phone.evaluate("async () => { await window.MathJax?.startup?.promise }")
    phone.evaluate("document.querySelectorAll('article details').forEach(d => d.open = true)")

    def matching(selector, condition="true"):
        script = f"all => all.filter(e => {condition}).map(e => e.outerHTML.slice(0, 200))"
        return phone.eval_on_selector_all(selector, script)

    assert matching("img", "!e.naturalWidth") == []
    assert matching("article img", "!e.alt.trim() || /\\.(png|svg)$/.test(e.alt)") == []
    assert matching(".math", "!e.querySelector('mjx-container')") == []
    tex_errors = "mjx-merror, [data-mjx-error], [fill=red], [style*='color: red']"
    assert matching("mjx-container", f'e.querySelector("{tex_errors}")') == []
    assert phone.evaluate("document.documentElement.scrollWidth") <= 390
    # The theme clips what overflows, so the page's own width does not tell everything.
    assert matching("article, .bd-article-container", "e.scrollWidth > e.clientWidth + 1") == []


def test_the_menu_opens_on_a_phone(phone):
    phone.goto("index.html")
    link = phone.locator(".bd-links").get_by_role("link", name="Notation")
    expect(link).not_to_be_in_viewport()
    phone.locator("button.primary-toggle:visible").first.click()
    expect(link).to_be_in_viewport()
    link.click()
    expect(phone.locator("article h1")).to_contain_text("Notation")


def test_search_finds_a_chapter(phone):
    phone.goto("index.html")
    phone.keyboard.press("Control+k")
    box = phone.locator("input[type=search]:visible").first
    box.fill("kurtosis")
    box.press("Enter")
    expect(phone.locator("#search-results a[href*='chapters/model.html']").first).to_be_visible()


def test_downloaded_notebooks_are_plain_and_name_no_local_path(site):
    notebooks = list(site.glob("_sources/chapters/*.ipynb"))
    assert len(notebooks) == len(list(site.glob("chapters/*.html"))) > 0
    for path in notebooks:
        notebook = nbformat.read(path, as_version=4)
        nbformat.validate(notebook)
        prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
        assert [mark for mark in ("}`", ":::", "```{") if mark in prose] == [], path.name
        assert f"{Path.cwd()}/" not in path.read_text(encoding="utf-8")
