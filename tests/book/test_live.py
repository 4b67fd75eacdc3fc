"""The live figures, as drawn: each is read back from its SVG through the ticks of its axes."""

import itertools
import json
import re
import shlex
import subprocess
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import hdattention as hd
from hdattention.cli import main
from hdattention.theory.convolution.convolution import Convolution

pytestmark = pytest.mark.site

FIGURES = {
    "learned_map": "index.html",
    "explorer": "explorer.html",
    "histograms": "chapters/spectrum_generalization.html",
    "rising_modes": "chapters/emergence_scaling.html",
}


def data_of(page, name):
    return json.loads(page.locator(f"script[data-name={name}]").text_content())


def panel(page, name, index):
    return page.locator(f"#{name}-panel svg").nth(index)


def axis(svg, which, log=False):
    """The map from the drawing's coordinate to the value there."""
    script = f"all => all.map(e => [e.getAttribute('{which}'), e.dataset.{which}])"
    places, values = np.array(svg.locator(f"[data-{which}]").evaluate_all(script), float).T
    line = np.poly1d(np.polyfit(places, np.log(values) if log else values, 1))
    return (lambda at: np.exp(line(at))) if log else line


def steps(svg, look):
    """The coordinates of a histogram's edges, and of its heights."""
    path = svg.locator(f"path.{look}").get_attribute("d")
    heights, ends = np.array(re.findall(r"V([\d.]+)H([\d.]+)", path), float).T
    return np.append(2 * ends[0] - ends[1], ends), heights


def assert_drawn(svg, look, options, span, cdf):
    """A histogram is the law `cdf` to 1%, or to the rounding of the drawing."""
    log, limits = options["density"].get("log", False), options["density"]["range"]
    places, heights = steps(svg, look)
    edges = (np.geomspace if "log" in options else np.linspace)(*span, len(places))
    assert axis(svg, "x", "log" in options)(places) == pytest.approx(edges, abs=1e-3 * span[1])
    density = np.clip(np.diff(cdf(edges)) / np.diff(edges), *limits)
    slack = 0 if log else 1e-4 * limits[1]
    assert axis(svg, "y", log)(heights) == pytest.approx(density, rel=0.01, abs=slack)


def target_of(law):
    return hd.MarchenkoPastur(law["kappa0"]) if "kappa0" in law else hd.Eigenvalues(law["values"])


def number(page, name, label):
    text = page.locator(f"#{name}-reading").inner_text().replace("\xa0", " ")
    return float(re.search(rf"{label} (\S+)", text)[1])


def test_the_pages_law_is_the_librarys(desk):
    desk.goto("explorer.html")
    edges = np.linspace(-3.01, 9, 60)
    laws = [{"kappa0": k} for k in (0.05, 0.5, 1, 3)]
    laws += [{"values": hd.PowerLaw(1, 100).values.tolist()}, {"values": [4, 4, 1, 0, 0]}]
    for law, delta in itertools.product(laws, [1e-4, 0.01, 0.3, 2, 30]):
        shares = desk.evaluate("a => LiveLaw.shares(...a)", [law, {"delta": delta}, edges.tolist()])
        found = np.cumsum([shares["below"], *shares["bins"]])
        assert found == pytest.approx(Convolution(target_of(law), delta).cdf(edges), abs=1e-6)


@pytest.mark.parametrize(
    ("address", "target", "student"),
    [
        ("target=half_rank&student=tied", hd.MarchenkoPastur(0.5), {}),
        ("target=low_rank&student=direct", hd.MarchenkoPastur(0.1), {"model": "direct"}),
        ("target=half_rank&student=narrow", hd.MarchenkoPastur(0.5), {"width": 0.25}),
        ("target=power_law&student=tied", hd.PowerLaw(1, 48), {}),
    ],
)
def test_the_explorer_shows_what_the_solver_gives(desk, address, target, student):
    desk.goto(f"explorer.html?{address}&noise=0.5&weight_decay=0.1&alpha=0.63")
    solution = hd.solve(hd.Problem(target, 0.63, 0.1, 0.5, **student), modes=0)
    law = hd.learned_spectrum(solution)
    assert number(desk, "explorer", "test error") == pytest.approx(solution.test_error, rel=2e-3)
    assert number(desk, "explorer", "blur δ =") == pytest.approx(solution.delta, rel=2e-3)

    spectrum, curve = (panel(desk, "explorer", i) for i in (0, 1))
    size = target.second_moment**0.5
    high = target.support.max() + 1.5 * size
    options = {"density": {"range": [0.003 / size, 10 / size], "log": True}}
    span = (-high / 4, high)
    assert_drawn(spectrum, "law", options, span, lambda y: law.cdf(y) - law.atom * (y >= 0))
    atom = re.search(r"at zero: ([\d.]+)%", spectrum.text_content())[1]
    assert float(atom) == pytest.approx(100 * law.atom, abs=0.1)
    x, y = (float(curve.locator(".here").get_attribute(name)) for name in ("cx", "cy"))
    assert axis(curve, "x", log=True)(x) == pytest.approx(0.63, rel=0.01)
    assert axis(curve, "y", log=True)(y) == pytest.approx(solution.test_error, rel=0.01)


def test_the_least_and_the_greatest_error_are_drawn_where_they_are(desk):
    desk.goto("explorer.html")
    data = data_of(desk, "explorer")
    errors = [row["test_error"] if row else np.nan for row in data["rows"]]
    states = list(itertools.product(data["cases"], *data["grid"].values()))
    assert np.nanmax(errors) > 1000 * np.nanmin(errors)
    for i in (np.nanargmin(errors), np.nanargmax(errors)):
        case, *values = states[i]
        desk.goto(f"explorer.html?{urlencode(case | dict(zip(data['grid'], values, strict=True)))}")
        curve = panel(desk, "explorer", 1)
        drawn = axis(curve, "y", log=True)(float(curve.locator(".here").get_attribute("cy")))
        assert drawn == pytest.approx(errors[i], rel=0.01)


def test_the_explorer_keeps_its_state_in_its_address_and_on_going_back(desk):
    def state():
        controls = desk.locator("#explorer-panel :is(input, select)")
        values = controls.evaluate_all("all => all.map(e => e.value)")
        return values, desk.locator("#explorer-panel .plots").inner_html()

    desk.goto("explorer.html")
    first = state()
    desk.locator("#explorer-kappa0").press("Home")
    desk.locator("#explorer-alpha").press("End")
    chosen, address = state(), desk.url
    assert chosen != first
    assert "kappa0=0.1" in address
    desk.locator("article a[href*=glossary]").first.click()
    desk.go_back()
    assert state() == chosen
    desk.goto("explorer.html")
    assert state() == first
    desk.goto(address)
    assert state() == chosen


def test_a_value_that_cannot_be_shown_stays_and_is_named(desk):
    desk.goto("explorer.html?target=<b>x&alpha=many&noise=&weight_decay=1e9&d=8.5&tokens=3")
    expect(desk.locator("#explorer-alpha-value")).to_have_value("many")
    said = {"target": "“<b>x” is not one", "alpha": "from 0.02 to 20", "d": "a whole number"}
    for name, words in (said | {"noise": "“” is not", "weight_decay": "“1e9”"}).items():
        expect(desk.locator(f"#explorer-{name}-fault")).to_contain_text(words)
    expect(desk.locator("#explorer-caveats")).to_contain_text("“tokens”, which has no effect")
    expect(desk.locator("#explorer-reading")).to_contain_text("Nothing is solved")
    expect(panel(desk, "explorer", 0)).to_be_hidden()

    desk.goto("explorer.html?alpha=0.7&beta=2")
    expect(desk.locator("#explorer-reading")).to_contain_text("not among the stored points")
    assert desk.locator("#explorer-panel :is(.law, .here)").count() == 0
    desk.locator("#explorer-noise").press("Home")
    expect(desk.locator("#explorer-beta-value")).to_be_visible()
    assert "alpha=0.7&" in desk.url and "beta=2&" in desk.url


def test_pasted_eigenvalues_have_one_reading_or_are_refused(desk):
    desk.goto("explorer.html?target=own")
    box = desk.locator("#explorer-eigenvalues")
    for text in [
        "3,1.5,0",
        "3\n1.5e0\n0\n",
        "3; 1.5; 0",
        "array([3. , 1.5,\n 0. ])",
        "[3 1.5\n 0]",
    ]:
        box.fill(text)
        expect(desk.locator("#explorer-python")).to_contain_text("Eigenvalues([3, 1.5, 0])")
    refused = {
        "3,5\n1,5": "decimal mark",
        "1 3.5\n2 1.5": "several rows and columns",
        "3,,1": "Eigenvalue 2",
        "3 __import__('os')": "is not a number",
        "3": "2 to 1000",
        "0 0": "largest",
    }
    for text, words in refused.items():
        box.fill(text)
        expect(desk.locator("#explorer-eigenvalues-fault")).to_contain_text(words)
        expect(desk.locator("#explorer-python")).to_be_hidden()
    box.fill("2 1 0")
    desk.reload()
    expect(box).to_have_value("2 1 0")


@pytest.mark.parametrize(
    ("address", "target", "fields"),
    [
        ("kappa0=0.3&beta=2&d=8", hd.MarchenkoPastur(0.3), {"beta": 2, "target_beta": 2}),
        ("target=power_law&gamma=1.5&d=8&width=0.5", hd.PowerLaw(1.5, 8), {"width": 0.5}),
        (
            "target=own&student=direct#eigenvalues=1,2,3",
            hd.Eigenvalues([1, 2, 3]),
            {"model": "direct"},
        ),
    ],
)
def test_the_code_to_copy_is_that_of_the_setting(
    desk, address, target, fields, capsys, tmp_path, monkeypatch
):
    desk.goto(f"explorer.html?weight_decay=0.2&alpha=2&{address}")
    problem = hd.Problem(target, 2, 0.2, 0.5, **fields)
    results = [hd.solve(problem, modes=0), hd.simulate(problem, problem.d or 8)]
    errors = [result.test_error for result in results]
    exec(desk.locator("#explorer-python").inner_text(), {})
    assert list(map(float, capsys.readouterr().out.split())) == pytest.approx(errors)

    monkeypatch.chdir(tmp_path)
    *preparation, solve, simulate = desk.locator("#explorer-commands").inner_text().splitlines()
    subprocess.run(["sh", "-c", "".join(preparation)], check=True)
    for command, error in zip([solve, simulate], errors, strict=True):
        assert main([*shlex.split(command)[1:], "--out", "found.csv"]) == 0
        assert pd.read_csv("found.csv")["test_error"].item() == pytest.approx(error)


def test_back_within_the_explorer_puts_the_controls_back(desk):
    desk.goto("explorer.html")
    figure = desk.locator("#explorer-panel .plots")
    first, stop = figure.inner_html(), desk.locator("#explorer-alpha").input_value()
    desk.locator("#things-to-try .headerlink").dispatch_event("click")
    desk.locator("#explorer-alpha").press("End")
    assert "alpha=20" in desk.url and figure.inner_html() != first
    desk.go_back()
    expect(desk.locator("#explorer-alpha")).to_have_value(stop)
    assert "alpha" not in desk.url and figure.inner_html() == first


def test_the_explorer_says_how_many_positions_are_solved(desk):
    desk.goto("explorer.html")
    rows = data_of(desk, "explorer")["rows"]
    solved = sum(row is not None for row in rows)
    expect(desk.locator("article")).to_contain_text(f"solved {solved:,} of the {len(rows):,} ")


def test_a_scroll_that_starts_on_a_slider_leaves_it_and_a_drag_moves_it(phone):
    phone.goto("explorer.html")
    slider, session = phone.locator("#explorer-alpha"), phone.context.new_cdp_session(phone)

    def swipe(dx, dy):
        box = slider.bounding_box()
        x, y = box["x"] + 12, box["y"] + box["height"] / 2
        for i, kind in enumerate(["touchStart", *["touchMove"] * 8, "touchEnd"]):
            points = [{"x": x + dx * i / 8, "y": y + dy * i / 8}] * (kind != "touchEnd")
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    slider.scroll_into_view_if_needed()
    stop, top = slider.input_value(), phone.evaluate("scrollY")
    assert stop not in ("0", slider.get_attribute("max"))
    swipe(slider.bounding_box()["width"], 2)
    expect(slider).to_have_value(slider.get_attribute("max"))
    swipe(2, -80)
    phone.wait_for_function(f"scrollY > {top}")
    assert slider.input_value() == slider.get_attribute("max") and "alpha=20" in phone.url


def test_the_first_page_blurs_cuts_and_scales(desk):
    desk.goto("index.html")
    data = data_of(desk, "learned_map")
    for name, stop in {"delta": 30, "epsilon": 20, "eta": 10}.items():
        desk.locator(f"#learned_map-{name}").fill(str(stop))
    delta, epsilon, eta = map(float, desk.locator("#learned_map-panel .value").all_inner_texts())
    blurred = Convolution(target_of(data["target"]), delta).cdf
    laws = [blurred, lambda y: blurred(np.maximum(y, 0) / eta + epsilon)]
    for i, cdf in enumerate(laws):
        options = data["panels"][i]
        assert_drawn(panel(desk, "learned_map", i), "law", options, options["range"], cdf)

    assert panel(desk, "learned_map", 0).locator(".beyond").count() == 0
    desk.locator("#learned_map-delta").fill("1")  # the target's zeros become a tall, thin peak
    assert panel(desk, "learned_map", 0).locator(".beyond").count() == 1


def test_alpha_moves_the_law_over_the_trained_histograms(desk):
    desk.goto(FIGURES["histograms"])
    desk.locator("#histograms-alpha").press("End")
    data, svg = data_of(desk, "histograms"), panel(desk, "histograms", 0)
    row, options = data["rows"][-1], data["panels"][0]
    blurred = Convolution(target_of(data["target"]), row["delta"]).cdf
    laws = {
        "law": lambda s: blurred(s**2 / row["eta"] + row["epsilon"]),
        "learned.trained": lambda _: np.cumsum([0, *row["bars"]]),
    }
    for look, cdf in laws.items():
        assert_drawn(svg, look, options, options["range"], cdf)

    def colour(selector, part):
        found = desk.locator(f"#histograms-panel {selector}").first
        return found.evaluate(f"e => getComputedStyle(e).{part}")

    theory, training = colour("path.theory", "stroke"), colour("path.learned.trained", "fill")
    assert colour("path.chosen", "stroke") == theory != training == colour("circle.run", "stroke")


def test_n_brings_the_modes_out_of_the_bulk(desk):
    desk.goto(FIGURES["rising_modes"])
    data, svg = data_of(desk, "rising_modes"), panel(desk, "rising_modes", 0)
    options, counts = data["panels"][0], []
    for key, row in {"Home": data["rows"][0], "End": data["rows"][-1]}.items():
        desk.locator("#rising_modes-n").press(key)
        blurred = Convolution(target_of(data["target"]), row["delta"]).cdf
        assert_drawn(svg, "law", options, options["range"], blurred)
        marks = svg.locator(".mode").evaluate_all("all => all.map(e => e.cx.baseVal.value)")
        assert axis(svg, "x", log=True)(marks) == pytest.approx(row["modes"], rel=0.01)
        counts.append(number(desk, "rising_modes", "modes learned"))
    assert counts[0] < counts[1]


@pytest.mark.parametrize("name", FIGURES)
def test_keys_and_fingers_move_a_figure_and_paper_gets_a_picture(phone, name):
    phone.goto(FIGURES[name])
    figure = phone.locator(f"#{name}-panel")
    plots = figure.locator(".plots")
    sliders = figure.locator("input[type=range]:visible")
    for control in sliders.all():
        control.press("Home")
        before = plots.inner_html()
        control.press("ArrowRight")
        assert plots.inner_html() != before
        for numbers in figure.locator(".reading:not(:empty)").all():
            expect(numbers).to_be_in_viewport(ratio=0.99)

    slider = figure.locator("input[type=range]").first
    box = slider.bounding_box()
    assert box["height"] >= 40
    slider.tap(position={"x": 2, "y": 20})
    before = plots.inner_html()
    slider.tap(position={"x": box["width"] - 2, "y": 20})
    expect(slider).to_have_value(slider.get_attribute("max"))
    assert plots.inner_html() != before

    phone.emulate_media(media="print")
    expect(slider).to_be_hidden()
    for shown in [*figure.locator("svg").all(), figure.locator(".value").first]:
        expect(shown).to_be_visible()
