"""A built site, served on loopback, and a Chromium to read it."""

import contextlib
import functools
import http.server
import os
import shutil
import threading
from pathlib import Path

import pytest

PATIENCE = 120_000  # milliseconds: typesetting, and starting Python, are slow on a busy machine


def pytest_generate_tests(metafunc):
    """A test that takes `page_name` runs for each page of the site."""
    if "page_name" in metafunc.fixturenames:
        site = Path(os.environ.get("HDATTENTION_SITE") or "no site")
        pages = [*site.glob("*.html"), *site.glob("chapters/*.html")]
        names = sorted(path.relative_to(site).as_posix() for path in pages)
        metafunc.parametrize("page_name", names or ["index.html"])


def _unavailable(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


class _Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        if self.path != "/favicon.ico":  # which the browser asks of the host, and not of the site
            return super().do_GET()
        self.send_response(http.HTTPStatus.NO_CONTENT)
        self.end_headers()


@pytest.fixture(scope="session")
def site():
    folder = os.environ.get("HDATTENTION_SITE")
    if not folder:
        _unavailable("set HDATTENTION_SITE to a built site, or run make test-book")
    assert Path(folder, "index.html").is_file(), f"{folder} holds no site"
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def runtime(site):
    if not (site / "python").is_dir():
        _unavailable("the site has no Python for its pages: build it with npm and a network")


@pytest.fixture(scope="session")
def address(site):
    """The site's URL. It is not the server's root, as on GitHub Pages."""
    handler = functools.partial(_Quiet, directory=site.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{site.name}/"
        server.shutdown()


@pytest.fixture(scope="session")
def browser(site):
    program = shutil.which(os.environ.get("HDATTENTION_CHROMIUM") or "chromium")
    if program is None:
        _unavailable("no chromium on PATH; set HDATTENTION_CHROMIUM to a Chromium or Chrome")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        # No name resolves, so nothing leaves the machine. Routing would turn the cache off.
        options = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        launched = playwright.chromium.launch(executable_path=program, args=options)
        with contextlib.closing(launched):
            yield launched


@pytest.fixture(scope="session")
def tab(browser):
    """One tab for each device: a new one would compile the theme and MathJax again."""

    @functools.cache
    def opened(address, **device):
        context = browser.new_context(base_url=address, reduced_motion="reduce", **device)
        context.set_default_timeout(PATIENCE)
        return context.new_page()

    return opened


@contextlib.contextmanager
def _watched(page, address, width, height):
    """An error, or a request that fails or leaves the site, fails the test."""
    faults = []
    watchers = {
        "request": lambda r: r.url.startswith(address) or faults.append(f"outside: {r.url}"),
        "pageerror": lambda error: faults.append(f"script error: {error}"),
        "console": lambda line: line.type == "error" and faults.append(f"console: {line.text}"),
        "response": lambda r: r.status >= 400 and faults.append(f"{r.status}: {r.url}"),
    }
    page.set_viewport_size({"width": width, "height": height})
    page.emulate_media(media="null")
    for event, watcher in watchers.items():
        page.on(event, watcher)
    yield page
    for event, watcher in watchers.items():
        page.remove_listener(event, watcher)
    page.unroute_all()
    page.goto(f"{address}_static/book.css")  # of the same origin, so that the tab keeps its process
    page.evaluate("localStorage.clear()")
    assert faults == []


@pytest.fixture
def phone(tab, address):
    """A touch screen 390 px wide, in dark mode."""
    with _watched(tab(address, has_touch=True, color_scheme="dark"), address, 390, 844) as page:
        yield page


@pytest.fixture
def desk(tab, site):
    """A window 1280 px wide, which opens the site from its files."""
    address = f"{site.as_uri()}/"
    with _watched(tab(address), address, 1280, 800) as page:
        yield page
