"""The `hdattention` command: gathers the subcommands, and turns errors into one line each.

Exit codes: 0 for success, 1 for a result that is missing or did not converge, 2 for bad input,
130 after Ctrl-C.
"""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence

import typer

from hdattention.cli import terminal, values
from hdattention.cli.command import Command
from hdattention.support.errors import ConvergenceError, InputError
from hdattention_book import commands

_BOOKS = ("book", "chapter", "figures")
_INTERRUPTED = 130  # 128 + SIGINT, as a shell reports it
_OBJECTS_OF_A_SOLVE = 200_000  # a high threshold, so that the collector seldom runs in one


def build_app(command: str = "") -> typer.Typer:
    """All the commands, or with the name of one of the book's, only those: they start sooner."""
    app = typer.Typer(
        help="Theory and training for single-head attention in high dimensions (arXiv:2509.24914).",
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        result_callback=_execute,
    )
    if command not in _BOOKS:
        from hdattention.cli import compute, fit, inspect

        app.command("solve")(compute.Solve)
        app.command("curve", epilog=values.SYNTAX)(compute.Curve)
        app.command("simulate")(compute.Simulate)
        app.command("sweep", epilog=values.SYNTAX)(compute.Sweep)
        app.command("fit")(fit.Fit)
        app.command("inspect")(inspect.inspect)
    commands.register(app)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    is_own_process = arguments is None
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if is_own_process:
        _own_the_process(arguments[0])
    terminal.escape_what_cannot_be_shown()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            app = build_app(arguments[0])
            code = app(arguments, prog_name="hdattention", standalone_mode=False)
    except typer.TyperException as error:
        _say("error", error.format_message())
        return error.exit_code
    except InputError as error:
        _say("error", error)
        return 2
    except (ConvergenceError, OSError) as error:
        _say("error", error)
        return 1
    except (KeyboardInterrupt, typer.Abort):
        code = _INTERRUPTED
    if code == _INTERRUPTED:
        print("interrupted", file=sys.stderr)
    return code if isinstance(code, int) else 0


def _execute(result: object) -> None:
    """Calling a `Command` only fills in its options. The other commands are functions."""
    if isinstance(result, Command):
        result.execute()


def _own_the_process(command: str) -> None:
    if command not in _BOOKS:  # figures go to files, whatever a notebook has set
        os.environ["MPLBACKEND"] = "agg"
    # Imports leave many objects and no garbage. Searching them takes a quarter of a short run.
    atexit.register(gc.freeze)
    if command == "solve":
        gc.set_threshold(_OBJECTS_OF_A_SOLVE)


def _say(kind: str, message: object) -> None:
    print(f"{kind}: {terminal.one_line(message)}", file=sys.stderr)
