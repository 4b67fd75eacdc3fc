"""The built site as a reader meets it: on a phone, at a desk and on paper."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.site

PAPER = {"width": 602, "height": 930}  # A4, less margins of an inch
SCROLLS = "e.scrollWidth > e.clientWidth + 1"
OUTSIDE = "e.getBoundingClientRect().right > e.closest('article').getBoundingClientRect().right + 1"
# The mark after a formula stands on a later line than the formula's end.
PARTED = """(() => {
    const [mark, range] = [e.nextSibling, new Range()];
    if (!/^[.,;:)]/.test(mark?.data ?? '') || !e.offsetParent) return false;
    range.setStart(mark, 0), range.setEnd(mark, 1);
    const [after, formula] = [range, e].map(each => each.getBoundingClientRect());
    return after.top + after.height / 2 > formula.bottom;
})()"""
TEX_ERRORS = "mjx-merror, [data-mjx-error], [fill=red], [style*='color: red']"


def settle(page):
    page.evaluate("""async () => {
        await window.MathJax?.startup?.promise;
        await document.fonts.ready;
        for (const _ of [0, 1]) await new Promise(requestAnimationFrame);
    }""")


def unfold(page, opened):
    page.evaluate(
        "open => document.querySelectorAll('article details').forEach(d => d.open = open)", opened
    )
    folded = "article .admonition.dropdown"
    page.eval_on_selector_all(
        folded,
        "(all, open) => all.forEach(e => e.classList.toggle('toggle-hidden', !open))",
        opened,
    )


def matching(page, selector, condition):
    """The start of each element that meets a condition. A formula is given by its TeX."""
    return page.eval_on_selector_all(
        selector,
        f"""all => all.filter(e => {condition}).map(e => {{
            const box = e.closest('.math');
            const math = box && MathJax.startup.document.getMathItemsWithin(box)[0];
            return (math?.math || e.textContent.trim() || e.outerHTML).slice(0, 120);
        }})""",
    )


def test_a_page_is_whole_on_a_phone_at_a_desk_and_on_paper(phone, page_name):
    """Loading a page is what takes the time, so one test looks for every kind of fault."""
    phone.goto(page_name)
    unfold(phone, True)
    settle(phone)
    faults = {}

    def look(checks):
        faults.update({kind: found for kind, c in checks.items() if (found := matching(phone, *c))})

    look(
        {
            "image missing": ("img", "!e.naturalWidth"),
            "image without alt": ("article img", r"!e.alt.trim() || /\.(png|svg)$/.test(e.alt)"),
            "image without a size": ("article img", "!e.getAttribute('height')"),
            "not typeset": (".math", "!e.querySelector('mjx-container')"),
            "TeX error": ("mjx-container", f'e.querySelector("{TEX_ERRORS}")'),
            # The theme clips what overflows, so the page's own width does not tell everything.
            "page too wide at 390 px": ("html, article, .bd-article-container", SCROLLS),
            "inline formula clipped at 390 px": ("span.math:not(table *) mjx-math > *", OUTSIDE),
            "equation to break into lines for 390 px": ("div.math > mjx-container", SCROLLS),
            "caption clipped at 390 px": ("article caption", "e.clientWidth > innerWidth"),
            "sentences in a narrow column": (
                "article td",
                "e.textContent.length > 80 && e.clientWidth && e.clientWidth < 90",
            ),
            "raw TeX in a card": ("table .column", r"e.innerText.includes('\\')"),
            "punctuation parted from its formula": ("article span.math", PARTED),
            "scrolls with no cue": (
                "div.math > mjx-container, .highlight > pre, .pst-scrollable-table-container",
                f"{SCROLLS} && !e.closest('.scrolls')",
            ),
        }
    )

    phone.set_viewport_size({"width": 1280, "height": 800})
    unfold(phone, False)
    settle(phone)
    look({"code scrolls at 1280 px": ("article pre:not(details *)", SCROLLS)})

    phone.set_viewport_size(PAPER)
    phone.emulate_media(media="print")
    unfold(phone, True)
    settle(phone)
    look(
        {
            "cut off on paper": ("article :is(table, pre, img, svg, mjx-math)", OUTSIDE),
            "taller than a sheet": ("article img", f"e.clientHeight > {PAPER['height']}"),
            "scrolls on paper": (
                "article :is(pre, div.math > mjx-container, .pst-scrollable-table-container)",
                SCROLLS,
            ),
        }
    )
    assert faults == {}


def test_a_formula_too_long_for_its_line_wraps_or_scrolls_with_a_cue(phone):
    phone.goto("index.html")
    settle(phone)
    inline, display = (phone.locator(f"article {tag}.math").first for tag in ("span", "div"))
    height = inline.bounding_box()["height"]
    for formula in (inline, display):
        formula.locator("mjx-math").evaluate(
            "e => e.append(...[...Array(40)].map(() => e.firstChild.cloneNode(true)))"
        )
    assert inline.locator("mjx-container").bounding_box()["height"] > 1.5 * height
    assert matching(phone, "span.math:not(table *) mjx-math > *", OUTSIDE) == []
    phone.set_viewport_size({"width": 380, "height": 844})
    settle(phone)
    assert "scroll" in display.evaluate("e => getComputedStyle(e, '::before').content")
    display.locator("mjx-container").press("ArrowRight")
    phone.wait_for_function("document.querySelector('div.math > mjx-container').scrollLeft > 0")

    phone.set_viewport_size(PAPER)
    phone.emulate_media(media="print")
    settle(phone)
    assert matching(phone, "div.math > mjx-container", SCROLLS) == []


def test_code_is_printed_in_its_light_colours_from_dark_mode(phone, desk):
    def colours(page):
        script = "all => all.map(e => getComputedStyle(e).color)"
        settle(page)
        return page.eval_on_selector_all("article pre span", script)

    for page in (phone, desk):
        page.goto("library.html")
    dark = colours(phone)
    assert dark != colours(desk)
    phone.emulate_media(media="print")
    assert colours(phone) == colours(desk)
    phone.emulate_media(media="screen")
    assert colours(phone) == dark


def test_each_drawer_opens_on_a_phone_and_closes_at_a_tap(phone):
    phone.goto("index.html")
    link = phone.locator(".bd-links").get_by_role("link", name="Notation")
    expect(link).not_to_be_in_viewport()
    phone.locator("button.primary-toggle:visible").first.tap()
    link.tap()
    expect(phone.locator("article h1")).to_contain_text("Notation")
    phone.wait_for_load_state()  # the heading shows before the theme's buttons are wired
    settle(phone)

    phone.locator("button.secondary-toggle:visible").first.tap()
    phone.locator("dialog[open]").get_by_role("link", name="State evolution").tap()
    expect(phone.locator("dialog[open]")).to_have_count(0)
    expect(phone.locator("#state-evolution h2")).to_be_in_viewport()


def test_an_anchor_lands_true_before_any_picture_has_loaded(phone):
    def place():
        return phone.locator("#exercises").evaluate("e => e.getBoundingClientRect().top + scrollY")

    held = []
    phone.route("**/_images/*", lambda route: held.append(route))
    phone.goto("chapters/model.html", wait_until="domcontentloaded")
    phone.wait_for_function("window.MathJax?.startup?.promise")
    phone.evaluate("async () => { await MathJax.startup.defaultPageReady() }")
    before = place()
    assert held
    for route in held:
        route.continue_()
    phone.wait_for_load_state()
    settle(phone)
    assert place() == pytest.approx(before, abs=40)


def test_parameters_and_checks_are_folded_until_asked_for(desk):
    desk.goto("chapters/model.html")
    # At the quick profile a run can differ from the text, and then its checks start unfolded.
    differs = desk.locator(".admonition.warning", has_text="differs from the text").count() > 0
    assert desk.locator("details.checks[open]").count() == differs
    unfold(desk, False)
    for folded in ("details:has(pre)", "details.checks"):
        first = desk.locator(f"article {folded}").first
        inside = first.locator("pre, table, p:not(summary *)").first
        expect(inside).to_be_hidden()
        first.locator("summary").press("Enter")
        expect(inside).to_be_visible()


def test_a_card_names_its_columns_as_the_table_does(phone):
    phone.goto("chapters/factorization_bias.html")
    settle(phone)
    for table in phone.locator("table.cards").all():
        headings = table.locator("th:not(:first-child) mjx-container").count()
        assert table.locator("tbody tr").first.locator(".column mjx-container").count() == headings
    assert phone.locator("table.cards .column mjx-container:visible").count() > 0


def test_paper_gets_the_folded_answers_and_the_wide_figures_from_a_phone(phone):
    phone.goto("chapters/erm_asymptotics.html")
    answers = phone.locator(".tag_hide-cell .cell_output, .admonition.dropdown > p:last-child")
    pictures = phone.locator("figure:has(picture) img:visible")
    sources = "all => all.map(e => e.currentSrc.includes('.narrow.'))"
    assert set(pictures.evaluate_all(sources)) == {True}
    expect(answers.first).to_be_hidden()
    phone.evaluate(
        """() => window.addEventListener('beforeprint', () => window.folded =
        document.querySelectorAll('.tag_hide-cell details:not([open]), .toggle-hidden').length)"""
    )
    assert phone.pdf(page_ranges="1") and phone.evaluate("folded") == 0
    expect(answers.first).to_be_hidden()

    phone.emulate_media(media="print")
    expect(phone.locator(".tag_hide-cell .cell_output").first).to_be_visible()
    assert set(pictures.evaluate_all(sources)) == {False}
    assert pictures.count() == phone.locator("figure:has(picture)").count()
