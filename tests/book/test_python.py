"""Python in the page. It takes seconds to start, so each test follows a reader through a visit.

The fixtures fail a test at any request that leaves the site, a worker's included.
"""

import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

import hdattention as hd

pytestmark = [pytest.mark.site, pytest.mark.usefixtures("runtime")]

CHAPTER = "chapters/erm_asymptotics.html"
READING = {"test_error": "test error", "delta": "δ =", "epsilon": "ε =", "eta": "η ="}
OWN = [3, 2, 1.5, 1, 0.5, 0, 0, 0, 0, 0]
TARGETS = [
    ({"kappa0": 0.5}, hd.MarchenkoPastur(0.5)),
    ({"kappa0": 0.07}, hd.MarchenkoPastur(0.07)),
    ({"kappa0": 1.6}, hd.MarchenkoPastur(1.6)),
    ({"target": "power_law", "gamma": 0.8, "d": 16}, hd.PowerLaw(0.8, 16)),
    ({"target": "own", "eigenvalues": str(OWN)}, hd.Eigenvalues(OWN)),
]
# None of these is stored.
SETTINGS = [
    ({}, {"alpha": 0.45, "weight_decay": 0.02, "noise": 0.3}),
    ({"student": "direct"}, {"alpha": 1.3, "weight_decay": 0.004, "noise": 1}),
    ({"width": 0.3}, {"alpha": 3, "weight_decay": 0.15, "noise": 0}),
    ({"beta": 1.5}, {"alpha": 0.08, "weight_decay": 0.05, "noise": 0.1}),
]


def watch_requests(page):
    """The list of what the page asks of `python/`, from now on."""
    asked = []
    page.on("request", lambda request: "/python/" in request.url and asked.append(request.url))
    return asked


def choose(page, **setting):
    """As Back does, which loads no page."""
    script = "query => { history.pushState(0, '', query); dispatchEvent(new Event('popstate')) }"
    page.evaluate(script, f"?{urlencode(setting)}")


def number_after(label, element):
    expect(element).to_contain_text(label)
    return float(re.search(rf"{label} ([-\d.e]+)", element.inner_text().replace("\xa0", " "))[1])


def check_twenty_solutions(page):
    for asked_target, target in TARGETS:
        for student, numbers in SETTINGS:
            choose(page, **asked_target, **student, **numbers)
            beta = student.get("beta", 1)
            head = {"model": student.get("student", "tied"), "width": student.get("width", 1)}
            problem = hd.Problem(target, **numbers, **head, beta=beta, target_beta=beta)
            native = hd.solve(problem, modes=0)
            for name, label in READING.items():
                if getattr(native, name) is not None:
                    shown = number_after(label, page.locator("#explorer-reading"))
                    assert shown == pytest.approx(getattr(native, name), rel=1e-3), (problem, name)
            expect(page.locator("#explorer-caveats")).to_have_text(" ".join(native.caveats))


def check_only_the_newest_setting_waits(page):
    page.evaluate("""() => {
        const [call, slider] = [Python.call, document.querySelector("#explorer-noise")];
        window.solved = new Set();
        Python.call = (name, given, onNews) => {
            solved.add(given.setting.noise);
            return call(name, given, onNews);
        };
        for (const stop of [20, 40, 60, 80]) {
            slider.value = stop;
            slider.dispatchEvent(new Event("input"));
        }
    }""")
    expect(page.locator("#explorer-reading")).to_contain_text("test error")
    solved = page.evaluate("[...solved]")
    assert 0.8 in solved and not {0.4, 0.6} & set(solved)


def check_training(page):
    choose(page, alpha=0.63, weight_decay=0.1, d=24)
    page.emulate_media(reduced_motion="no-preference")
    page.evaluate("""() => {
        const svg = document.querySelector("#explorer-panel svg");
        window.histograms = new Set();
        const note = () => histograms.add(svg.querySelector(".learned.trained")?.getAttribute("d"));
        new MutationObserver(note).observe(svg, { childList: true });
    }""")
    problem = hd.Problem(hd.MarchenkoPastur(0.5), 0.63, 0.1, 0.5)
    for seed in (0, 1):
        page.get_by_role("button", name="Train a head").click()
        status, run = page.locator("#explorer-status"), hd.simulate(problem, 24, seed)
        expect(status).to_contain_text(f"Seed {seed}, d = 24")
        assert number_after("test error", status) == pytest.approx(run.test_error, rel=0.01)
        expect(page.locator("#explorer-panel circle.run")).to_have_count(seed + 1)
        expect(page.locator("#explorer-panel svg").first).to_contain_text(
            f"trained: {1 - run.rank:.1%}"
        )
    assert page.evaluate("histograms.size") > 10  # it was seen on its way, and not only at its end
    page.emulate_media(reduced_motion="reduce")


def test_the_explorer_solves_and_trains_as_the_library_does(phone):
    asked = watch_requests(phone)
    phone.goto("explorer.html?alpha=0.7")
    start = phone.get_by_role("button", name=re.compile(r"Start Python \(downloads \d+\sMB\)"))
    expect(start).to_be_visible()
    assert asked == []
    start.click()
    expect(phone.locator("#explorer-reading")).to_contain_text("test error")
    assert any(url.endswith(".wasm") for url in asked)  # so the worker's requests are seen

    check_twenty_solutions(phone)
    choose(phone, target="own", eigenvalues="2 -1 0")
    expect(phone.locator("#explorer-reading")).to_contain_text(
        "eigenvalue 2 must be finite and not"
    )
    choose(phone, alpha=0.7)
    check_only_the_newest_setting_waits(phone)
    check_training(phone)


def run(cell, code=None):
    """Run a cell from the keyboard, with this code in place of its own."""
    if code is None:
        cell.get_by_role("button", name="Run").press("Enter")
        return
    if cell.get_by_role("button", name="Edit").is_visible():
        cell.get_by_role("button", name="Edit").press("Enter")
    cell.get_by_label("Python code").fill(code)
    cell.get_by_label("Python code").press("Shift+Enter")


def numbers_in(element):
    return [float(text) for text in re.findall(r"\d+\.\d+", element.text_content())]


def check_it_gives_what_the_build_gave(cell):
    run(cell)
    expect(cell.get_by_role("status")).to_have_text("Done.")
    built = numbers_in(cell.locator(".cell_output"))
    assert built and numbers_in(cell.locator(".printed")) == pytest.approx(built, abs=2e-3)


def test_cells_run_are_edited_and_are_stopped(phone):
    asked = watch_requests(phone)
    phone.goto(f"{CHAPTER}?code=print(1)#code=print(1)")
    evolution = phone.locator(".tag_run-in-page:not(#try-it *)")
    cell = phone.locator("#try-it .tag_run-in-page")
    status, output = cell.get_by_role("status"), cell.locator(".page-output")
    panels = output.locator("svg").count()
    assert panels > 0 and evolution.count() > 1 and asked == []

    original = cell.locator(".cell_input pre").text_content().rstrip()
    run(cell, "import itertools\nfor i in itertools.count(): print(i)")
    expect(output).to_contain_text("The rest is left out")
    cell.get_by_label("Python code").press("Escape")
    expect(status).to_have_text("Stopped.")

    check_it_gives_what_the_build_gave(evolution.last)  # which runs those above it first
    run(cell, "print('<img src=x>', 6 * 7)\nimport scipy")
    expect(output.locator(".printed")).to_have_text("<img src=x> 42")
    expect(output.get_by_role("alert")).to_contain_text("Line 2: this needs scipy")

    cell.get_by_label("Python code").press("Alt+r")
    expect(status).to_have_text("Reset.")
    assert cell.locator("textarea").input_value() == original
    check_it_gives_what_the_build_gave(cell)
    assert output.locator("svg").count() == panels


def check_only_the_stored_points_work(page, advice):
    page.goto("explorer.html")
    expect(page.locator("#explorer-status")).to_contain_text(advice)
    expect(page.locator("#explorer-main")).to_be_hidden()
    before = number_after("test error", page.locator("#explorer-reading"))
    page.locator("#explorer-alpha").press("End")
    assert number_after("test error", page.locator("#explorer-reading")) < before


def test_from_a_file_the_stored_points_work_and_the_page_says_how_to_serve_it(desk):
    check_only_the_stored_points_work(desk, "python3 -m http.server")
    desk.goto(CHAPTER)
    cell = desk.locator("#try-it .tag_run-in-page")
    expect(cell.get_by_role("status")).to_contain_text("python3 -m http.server")
    expect(cell.locator("svg[role=img]").first).to_be_visible()
    assert cell.get_by_role("button", name="Run").count() == 0


def test_without_webassembly_or_a_runtime_the_page_says_what_it_needs(phone):
    def serve(script):
        reply = {"body": script, "content_type": "text/javascript"}
        phone.route("**/python-runtime.js*", lambda route: route.fulfill(**reply))

    serve("const PYTHON_RUNTIME = {}; delete window.WebAssembly;")
    check_only_the_stored_points_work(phone, "a browser with WebAssembly")
    serve("const PYTHON_RUNTIME = null;")
    check_only_the_stored_points_work(phone, "needed npm and a network")
