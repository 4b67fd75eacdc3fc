"""What a printed page says, read back from the PDF."""

import io
import re
import unicodedata

import pytest

pytestmark = pytest.mark.site

FOLDED = {
    "an answer's code": ".tag_hide-cell .cell_input pre",
    "an answer's output": ".tag_hide-cell .cell_output pre",
    "an answer in words": ".admonition.dropdown > p:not(.admonition-title)",
    "a check": "details.checks td > p",
}
# The first stretch of an element's own text, which a formula does not interrupt.
START = """all => all.map(e => e.matches('pre') ? e.textContent.trim().split('\\n')[0]
    : e.firstChild?.data ?? '')"""


def letters(text):
    """Without what a line break or a font can change."""
    return re.sub("[^a-z0-9]", "", unicodedata.normalize("NFKC", text).lower())


def test_the_pdf_has_the_text_of_what_was_folded(browser, site):
    """In a tab of its own, since the others ask for reduced motion."""
    import pypdf  # here, so that only the site's tests need it

    with browser.new_context() as context:
        page = context.new_page()
        page.goto((site / "chapters/erm_asymptotics.html").as_uri())
        page.evaluate("async () => { await MathJax.startup.promise }")
        folded = {kind: page.eval_on_selector_all(where, START) for kind, where in FOLDED.items()}
        sheets = pypdf.PdfReader(io.BytesIO(page.pdf())).pages
    printed = letters("".join(sheet.extract_text() for sheet in sheets))
    assert folded["an answer's code"] and folded["a check"]
    missing = [text for texts in folded.values() for text in texts if letters(text) not in printed]
    assert missing == []
