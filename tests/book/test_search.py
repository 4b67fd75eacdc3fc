"""The search, from a server and from files."""

import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.site

# What a reader types, and the chapter that explains it.
EXPLAINED = {
    "Marchenko-Pastur": "model",
    "generalisation": "",
    "generalization": "",
    "inductive bias": "factorization_bias",
    "BBP": "",
    "scaling laws": "emergence_scaling",
    "test error": "model",
}


def search(page, words):
    page.goto(f"search.html?{urlencode({'q': words})}")
    expect(page.locator(".search-summary")).to_be_visible()
    return page.locator("#search-results a").evaluate_all("a => a.map(e => e.getAttribute('href'))")


@pytest.mark.parametrize(
    ("words", "section"),
    [("replicon", "many-minima"), ("weight decay", "the-student")],
)
def test_search_finds_a_term_first_and_the_term_leads_to_its_section(phone, words, section):
    phone.goto("glossary.html")
    phone.keyboard.press("Control+k")
    box = phone.locator("input[type=search]:visible").first
    box.fill(words)
    box.press("Enter")
    phone.wait_for_url("**/search.html*")
    expect(phone.locator("#search-results a[href*='chapters/']").first).to_be_visible()
    phone.locator("#search-results a").first.click()
    term = phone.locator("dt:target")
    expect(term).to_contain_text(words)
    expect(term).to_be_in_viewport()
    term.locator("xpath=following-sibling::dd[1]").locator("a").last.click()
    phone.wait_for_url("**/chapters/*")
    expect(phone.locator(f"section[id^={section}] > :is(h2, h3)")).to_be_in_viewport()


def test_a_term_and_then_its_section_come_before_the_api(desk):
    for words, chapter in EXPLAINED.items():
        term, section, *others = search(desk, words)
        assert term.startswith("glossary.html#term-"), words
        assert section.startswith(f"chapters/{chapter}") and "#" in section, words
        in_the_api = [url.startswith("api.html") for url in others]
        assert in_the_api == sorted(in_the_api), words


def test_results_from_files_differ_and_their_formulas_are_typeset(desk):
    search(desk, "test error")
    desk.wait_for_function("window.MathJax?.startup?.promise")
    desk.evaluate("async () => { await MathJax.startup.promise }")
    results = desk.locator("#search-results li")
    texts = results.all_inner_texts()
    titles = results.locator("a").all_inner_texts()
    assert len(set(titles)) == len(titles) > 10
    assert results.locator("mjx-container").count() > 0
    assert [text for text in texts if re.search(r"[\\$]|</", text)] == []
    assert all(text.strip() for text in results.locator(".context").all_inner_texts()[:10])


def test_a_name_finds_its_entry_and_other_text_stays_text(desk):
    assert search(desk, "hd.best_weight_decay")[0] == "api.html#hdattention.best_weight_decay"
    assert search(desk, "<img src=zzzz>") == search(desk, "?") == []
