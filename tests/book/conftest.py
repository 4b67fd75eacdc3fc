"""A built site, served on loopback, and a Chromium to read it."""

import contextlib
import functools
import http.server
import os
import shutil
import threading
from pathlib import Path

import pytest

PATIENCE = 120_000  # milliseconds: typesetting is slow on a busy machine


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


@pytest.fixture(scope="session")
def site():
    folder = os.environ.get("HDATTENTION_SITE")
    if not folder:
        _unavailable("set HDATTENTION_SITE to a built site, or run make chapters")
    assert Path(folder, "index.html").is_file(), f"{folder} holds no site"
    return Path(folder).resolve()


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

    expect.set_options(timeout=PATIENCE / 4)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
        with contextlib.closing(launched):
            yield launched


@contextlib.contextmanager
def _page(browser, address, **device):
    """An error, or a request that fails or leaves the site, fails the test."""
    context = browser.new_context(base_url=address, reduced_motion="reduce", **device)
    context.set_default_timeout(PATIENCE)
    page, faults = context.new_page(), []

    def stop(route):
        faults.append(f"request outside the site: {route.request.url}")
        route.abort()

    context.route(lambda url: not url.startswith(address), stop)
    page.on("pageerror", lambda error: faults.append(f"script error: {error}"))
    page.on("console", lambda line: line.type == "error" and faults.append(f"console: {line.text}"))
    page.on("response", lambda r: r.status >= 400 and faults.append(f"{r.status}: {r.url}"))
    yield page
    context.close()
    assert faults == []


@pytest.fixture
def phone(browser, address):
    """A touch screen 390 px wide, in dark mode."""
    device = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "color_scheme": "dark"}
    with _page(browser, address, **device) as page:
        yield page


@pytest.fixture
def desk(browser, site):
    """A window 1280 px wide, which opens the site from its files."""
    with _page(browser, f"{site.as_uri()}/", viewport={"width": 1280, "height": 800}) as page:
        yield page
