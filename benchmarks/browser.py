"""Python in the explorer, in Chromium, from a server on this machine. Times are by the wall clock.

It needs a built site: the one in `_build/html`, or the one that HDATTENTION_SITE names.
"""

import functools
import http.server
import os
import shutil
import threading
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

VISITS = 3  # each with an empty cache
SETTING = {"target": "marchenko_pastur", "kappa0": 0.5, "student": "tied", "width": 1, "beta": 1}
SETTING |= {"alpha": 0.5, "weight_decay": 0.01, "noise": 0.5}
ALPHAS = (0.05, 0.1, 0.3, 0.5, 1, 2, 5)
READY = """async () => {
    const [button, start] = [document.querySelector("#explorer-main"), performance.now()];
    button.click();
    await Python.start();
    if (!Python.isReady()) throw new Error("Python did not start");
    return (performance.now() - start) / 1000;
}"""
CALL = """async ([name, given]) => {
    const start = performance.now();
    const result = await Python.call(name, given, () => {});
    if (!result.test_error || result.converged === false) throw new Error(JSON.stringify(result));
    return (performance.now() - start) / 1000;
}"""


def solves(**changes):
    return [("solve", {"setting": SETTING | changes | {"alpha": alpha}}) for alpha in ALPHAS]


def runs(d, **changes):
    return [("train", {"setting": SETTING | changes, "d": d, "seed": seed}) for seed in range(2)]


# Each with its aim in seconds, if it has one.
CASES = {
    "a usual solve": (0.3, solves()),
    "a solve for a power law, $d = 48$": (None, solves(target="power_law", gamma=1, d=48)[::3]),
    "a solve on the peak": (
        None,
        [("solve", {"setting": SETTING | {"alpha": 0.22, "weight_decay": 1e-4}})],
    ),
    "training at $d = 48$": (1, runs(48)),
    "training at $d = 64$": (None, runs(64)),
}


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def visit(browser, address):
    """The seconds of each thing that one reader waits for."""
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(address)
        times = {"ready, from the click": [page.evaluate(READY)]}
        for name, (_, calls) in CASES.items():
            times[name] = [page.evaluate(CALL, call) for call in calls]
    return times


def measure():
    site = Path(os.environ.get("HDATTENTION_SITE") or "_build/html")
    program = shutil.which(os.environ.get("HDATTENTION_CHROMIUM") or "chromium")
    if program is None or not (site / "python").is_dir():
        raise SystemExit(f"this needs Chromium, and in {site} a book that was built with npm")
    handler = functools.partial(Quiet, directory=site)
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        sync_playwright() as playwright,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        offline = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=program, args=offline)
        address = f"http://127.0.0.1:{server.server_port}/explorer.html"
        visits = [visit(browser, address) for _ in range(VISITS)]
        heading = f"In Chromium {browser.version.partition('.')[0]}"
        server.shutdown()

    aims = {"ready, from the click": 8} | {name: aim for name, (aim, _) in CASES.items()}
    rows = []
    for name, aim in aims.items():
        seconds = [time for times in visits for time in times[name]]
        found = {"Median (s)": round(median(seconds), 2), "Slowest (s)": round(max(seconds), 2)}
        rows.append({heading: name} | found | {"Aim (s)": "–" if aim is None else str(aim)})
    return rows
