import io
import sys

import pytest

from hdattention.experiments.running.progress import progress

CELL = """
from hdattention.experiments.running.progress import progress
with progress("runs", 2) as advance:
    advance()
"""


@pytest.mark.parametrize(
    ("terminal", "setting", "shown"), [(True, "", True), (True, "0", False), (False, "", False)]
)
def test_only_a_terminal_gets_a_bar(monkeypatch, terminal, setting, shown):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("HDATTENTION_PROGRESS", setting)
    with progress("runs", 2) as advance:
        advance()
    assert ("1/2" in stream.getvalue()) == shown
    assert bool(stream.getvalue()) == shown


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
        assert [o["data"]["text/plain"] for o in outputs(live=True)] == ["runs 0/2", "runs 1/2", ""]
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
