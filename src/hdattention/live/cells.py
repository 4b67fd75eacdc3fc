"""Runs a chapter's cell in its page, much as Jupyter would."""

import ast
import contextlib
import io
import traceback
import warnings
from collections import defaultdict
from collections.abc import Callable

from hdattention.live import panels
from hdattention.live.data import Data

# Beyond these a loop that prints or draws would keep the page too busy to hear Stop.
MAX_CHARACTERS, MAX_PANELS = 20_000, 12

_FILE = "<cell>"
_namespaces: dict[str, dict[str, object]] = defaultdict(lambda: {"__name__": "__main__"})


class _Output(io.TextIOBase):
    """Sends on what a cell prints, warns of and draws, as far as the limits."""

    def __init__(self, send: Callable[[Data], None]) -> None:
        self._send = send
        self._characters = self._panels = 0
        self._warnings: set[str] = set()
        self._cut_short = False

    def write(self, text: str) -> int:
        self._say("text", text)
        return len(text)

    def warn(self, message: Warning | str, *place: object, **more: object) -> None:
        if str(message) not in self._warnings:
            self._warnings.add(str(message))
            self._say("warning", str(message))

    def draw(self, panel: Data) -> None:
        self._panels += 1
        if self._panels <= MAX_PANELS:
            self._send({"panel": panel})
        else:
            self._cut()

    def _say(self, kind: str, text: str) -> None:
        kept = text[: MAX_CHARACTERS - self._characters]
        self._characters += len(kept)
        if kept:
            self._send({kind: kept})
        if kept != text:
            self._cut()

    def _cut(self) -> None:
        if not self._cut_short:
            most = f"{MAX_CHARACTERS:,} characters and {MAX_PANELS} panels"
            self._send({"warning": f"A cell shows at most {most}. The rest is left out."})
        self._cut_short = True


def run(code: str, section: str, fresh: bool, send: Callable[[Data], None]) -> Data:
    """Run `code` among the names of its section, or if `fresh` with none. It may end in an `error`.

    `send` gets each piece of output as it comes: a `text`, a `warning` or a `panel`.
    """
    if fresh:
        _namespaces.pop(section, None)
    output = _Output(send)
    with (
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
        panels.sent_to(output.draw),
        warnings.catch_warnings(),
    ):
        warnings.showwarning = output.warn
        try:
            _execute(code, _namespaces[section])
        except BaseException as error:  # sys.exit() too ends only the cell
            return {"error": _in_words(error)}
    return {}


def _execute(code: str, names: dict[str, object]) -> None:
    """If the last statement is an expression, print its value."""
    tree = ast.parse(code, _FILE)
    last = tree.body[-1] if tree.body else None
    if not isinstance(last, ast.Expr):
        exec(compile(tree, _FILE, "exec"), names)
        return
    tree.body.pop()
    exec(compile(tree, _FILE, "exec"), names)
    value = eval(compile(ast.Expression(last.value), _FILE, "eval"), names)
    if value is not None:
        print(repr(value))


def _in_words(error: BaseException) -> str:
    """The error, and the line of the running cell that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == _FILE]
    if isinstance(error, SyntaxError) and not lines:
        return f"Line {error.lineno}: {type(error).__name__}: {error.msg}"
    if isinstance(error, ModuleNotFoundError):
        text = (
            f"this needs {error.name}, and the page has only NumPy and hdattention. "
            "The chapter's notebook can use any package."
        )
    else:
        text = f"{type(error).__name__}: {error}"[:MAX_CHARACTERS].removesuffix(": ")
    return f"Line {lines[0]}: {text}" if lines else text
