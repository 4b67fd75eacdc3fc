import json

import numpy as np
import pytest
from playwright.sync_api import expect

import hdattention as hd


def drawn(page):
    parts = ("#explorer-spectrum .learned", "#explorer-curve circle")
    return [page.locator(part).evaluate("e => e.outerHTML") for part in parts]


@pytest.mark.site
@pytest.mark.parametrize("control", ["alpha", "weight_decay", "noise", "target"])
def test_a_key_moves_the_spectrum_and_the_point_together(phone, control):
    phone.goto("explorer.html")
    before = drawn(phone)
    phone.locator(f"#explorer-{control}").press("Home" if control == "noise" else "End")
    assert all(old != new for old, new in zip(before, drawn(phone), strict=True))


@pytest.mark.site
def test_the_page_shows_what_the_solver_gives(phone):
    phone.goto("explorer.html")
    phone.locator("#explorer-alpha").press("End")
    expect(phone.locator("#explorer-alpha-value")).to_have_text("20")
    solution = hd.solve(hd.Problem(hd.MarchenkoPastur(0.5), 20, 0.01, 0.5))
    reading = phone.locator("#explorer-reading").inner_text().split()
    assert float(reading[2].rstrip(".")) == pytest.approx(solution.test_error, rel=2e-3)

    data = json.loads(phone.locator("#explorer-data").text_content())
    decay = data["axes"]["weight_decay"].index(0.01)
    shares = np.array(data["targets"][0]["points"][-1][decay][-1]["shares"]) / 1e5
    edges = np.linspace(0, data["top"], len(shares) + 1)
    assert shares == pytest.approx(np.diff(hd.learned_spectrum(solution).cdf(edges**2)), abs=1e-3)
