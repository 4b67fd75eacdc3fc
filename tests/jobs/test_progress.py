import contextlib
import io
import re
import sys

import pytest

from hdattention.jobs import progress as module
from hdattention.jobs.progress import progress

CELL = """
import time
from hdattention.jobs import progress
progress.QUIET_SECONDS, progress.LOG_SECONDS = 0, 0.01
with progress.progress("runs", 2) as advance:
    time.sleep(0.15)
    advance()
"""


@pytest.fixture
def stderr(monkeypatch):
    def stderr(terminal, setting=""):
        stream = io.StringIO()
        stream.isatty = lambda: terminal
        monkeypatch.setattr(sys, "stderr", stream)
        monkeypatch.setenv("HDATTENTION_PROGRESS", setting)
        return stream

    for name in ("LOG_SECONDS", "QUIET_SECONDS", "_REDRAW_SECONDS"):
        monkeypatch.setattr(module, name, 0.01)
    return stderr


@pytest.mark.parametrize(
    ("terminal", "line"), [(True, r"\rruns: 75% \|.{20}\| "), (False, "(?m)^runs: 75%, ")]
)
def test_the_time_left_is_shown_even_while_nothing_finishes(stderr, wait_until, terminal, line):
    stream = stderr(terminal)
    with progress("runs", 4) as advance:
        advance(3, "one to go")
        pattern = line + r"\d\d:\d\d gone, \d\d:\d\d left, one to go"
        wait_until(lambda: len(re.findall(pattern, stream.getvalue())) > 1)
    assert ("\r" in stream.getvalue()) == terminal


@pytest.mark.parametrize("terminal", [True, False])
def test_work_that_cannot_report_is_polled_even_if_it_redirects_stderr(
    stderr, wait_until, terminal
):
    stream, done = stderr(terminal), []
    with (
        progress("pages", 2, lambda advance: advance(0, f"{len(done)} results")),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        for count in (1, 2):
            done.append(count)
            wait_until(lambda count=count: f"{count} results" in stream.getvalue())


def test_progress_can_be_turned_off(stderr, monkeypatch):
    monkeypatch.setattr(module, "QUIET_SECONDS", 0)
    stream = stderr(True, "0")
    with progress("runs", 2) as advance:
        advance()
    assert stream.getvalue() == ""


def test_a_live_notebook_gets_a_bar_and_an_executed_one_gets_nothing(monkeypatch):
    jupyter = pytest.importorskip("jupyter_client.manager")
    monkeypatch.delenv("HDATTENTION_PROGRESS", raising=False)
    kernel, client = jupyter.start_new_kernel(startup_timeout=120)

    def outputs(live):
        messages = []
        client.execute_interactive(CELL, allow_stdin=live, output_hook=messages.append, timeout=120)
        return [m["content"] for m in messages if m["msg_type"] not in ("status", "execute_input")]

    try:
        assert outputs(live=False) == []
        assert "runs: 50%" in "".join(output["text"] for output in outputs(live=True))
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
