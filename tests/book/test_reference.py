"""The pages for looking things up: the evidence, the benchmarks and the API."""

import pandas as pd
import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.site


def test_the_page_of_evidence_has_every_chapters_checks(desk, site):
    desk.goto("evidence.html")
    together = desk.locator("table.claims .badge-verdict").count()
    chapters = [path.read_text(encoding="utf-8") for path in site.glob("chapters/*.html")]
    tables = [text.partition('<details class="checks"')[2] for text in chapters]
    assert together == sum(table.count('class="badge-verdict') for table in tables) > 50

    desk.goto("chapters/model.html")
    desk.locator("#verdict-and-checks .badge-verdict a").click()
    expect(desk.locator("section:has(> #evidence-model) > h2")).to_be_in_viewport()


def test_every_benchmark_has_a_caption_and_a_phone_can_read_the_figure(phone):
    phone.goto("benchmarks.html")
    assert phone.locator("article table").count() > 8
    assert phone.locator("article table:not(:has(caption))").count() == 0
    # Type of 12.5 points, drawn at 200 pixels to an inch, and then shrunk to fit.
    shrunk = phone.locator("figure img").first.evaluate("e => e.clientWidth / e.naturalWidth")
    assert 12.5 / 72 * 200 * shrunk > 10


def test_the_api_lists_its_entries_links_their_types_and_typesets_their_formulas(desk):
    desk.goto("api.html")
    entries = desk.locator("section > dl.py > dt").evaluate_all("all => all.map(e => e.id)")
    links = desk.locator(".api-entries a")
    assert links.evaluate_all("all => all.map(e => e.hash.slice(1))") == entries

    solve = desk.locator("[id='hdattention.solve']")
    for name in ("Problem", "Solution"):
        link = solve.get_by_role("link", name=name, exact=True)
        expect(link).to_have_attribute("href", f"#hdattention.{name}")
    assert "_SupportsArray" not in desk.locator("article").inner_text()
    problem = desk.locator("[id='hdattention.Problem'] + dd")
    expect(problem.locator("li", has_text="samples per").locator("mjx-container")).to_have_count(1)
    blur = desk.locator("[id='hdattention.theory.equations.delta'] + dd")
    expect(blur.locator("mjx-container mjx-msqrt")).to_have_count(1)


def test_a_figures_table_can_be_read_without_its_picture(desk, site):
    desk.goto("chapters/realistic_heads.html")
    expect(desk.get_by_role("link", name="CSV").first).to_be_visible()
    nameless = []
    for path in site.glob("_downloads/*/*.csv"):
        rows = pd.read_csv(path)
        if "series" not in rows:  # that of the benchmarks is their own table
            continue
        for axis in "xy":
            numbers = rows.filter(regex=f"^{axis}(_low|_high)?$").notna().any(axis=1)
            words = rows.filter(regex=f"^{axis}_(name|label)$").notna().any(axis=1)
            nameless += [(path.name, axis, name) for name in set(rows["series"][numbers & ~words])]
    assert nameless == []
