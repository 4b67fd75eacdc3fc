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
# What a reader types in other words than the book's, and a page that is among the first results.
FOUND = {
    "multi-head attention": "chapters/several_heads",
    "multihead": "chapters/several_heads",
    "generalization error": "chapters/model",
    "Marčenko–Pastur": "chapters/model",
    "rotary embeddings": "chapters/realistic_heads",
    "teacher-student": "chapters/model",
    "GPT2": "chapters/real_transformers",
    "λ": "notation",
    "what is the replicon?": "chapters/limits_of_the_theory",
    "replicon zzzz replicon": "chapters/limits_of_the_theory",
    "Stielt": "glossary",
}
ALIKE = [
    ("centered", "centred"),
    ("normalized", "normalised"),
    ("GPT2", "gpt-2"),
    ("λ", "lambda"),
    ("Marčenko–Pastur", "Marchenko Pastur"),
    ("a head", "the heads"),
]


def search(page, words):
    page.goto(f"search.html?{urlencode({'q': words})}")
    expect(page.locator(".search-summary")).to_be_visible()
    links = page.locator("#search-results a")
    addresses = links.evaluate_all("all => all.map(e => e.getAttribute('href'))")
    return [re.sub(r"\?[^#]*", "", address) for address in addresses]  # less the words to mark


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
        last = [url.startswith("api.html") + 2 * url.startswith("references") for url in others]
        assert last == sorted(last), words


@pytest.mark.parametrize("words", FOUND)
def test_other_words_and_partial_matches_find_the_page(desk, words):
    first = search(desk, words)[:5]
    assert any(url.startswith(f"{FOUND[words]}.html") for url in first), first
    assert not any(url.startswith("references") for url in first)


@pytest.mark.parametrize(("one", "other"), ALIKE)
def test_spelling_and_stop_words_make_no_difference(desk, one, other):
    assert search(desk, one) == search(desk, other) != []


def test_a_compound_is_found_with_or_without_its_hyphen(desk):
    for typed, written in [("crossentropy", "cross-entropy"), ("pre-trained", "pretrained")]:
        assert search(desk, typed)[0] == search(desk, written)[0]


@pytest.mark.parametrize("reader", ["desk", "phone"])
def test_only_the_words_that_count_are_marked_and_formulas_stay_whole(request, reader):
    page = request.getfixturevalue(reader)
    search(page, "a teacher and the λ")
    page.locator("#search-results a[href^='chapters/']").first.click()
    page.wait_for_url("**/chapters/*")
    marks = page.locator("mark.found")
    expect(marks.first).to_be_attached()
    words = {text.lower().removesuffix("s") for text in marks.all_text_contents()}
    assert words <= {"teacher", "target", "λ", "lambda"} and "?" not in page.url
    assert page.locator(".highlighted, .math mark").count() == 0
    page.keyboard.press("Escape")
    expect(marks).to_have_count(0)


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
    assert search(desk, "<img src=zzzz>") == search(desk, "?") == search(desk, "the") == []
