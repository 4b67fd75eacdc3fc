"""The whole build: execute the chapters, then make the site."""

import tempfile
import time
from collections.abc import Callable, Collection
from pathlib import Path

from hdattention.publish import explorer, folders, fragments, kernel, overlap, site, summary
from hdattention.publish.execution import BuildError, Execution
from hdattention.publish.parameters import resolve
from hdattention.publish.repository import repository
from hdattention.publish.sources import PROFILES, Chapter, contents, listed_chapters
from hdattention.support.errors import InputError, check_choice


def build_book(
    out: str | Path = ".",
    *,
    profile: str = "standard",
    store: str | Path = "results",
    scheduler: str | None = None,
    workers: int | None = None,
    only: Collection[str] | None = None,
    reuse: bool = False,
    say: Callable[[str], None] = lambda line: None,
) -> Path:
    """Build the site in `out/_build/html`, and return its first page.

    Args:
        only: execute just these chapters. Any other is shown from the last build in `out` if its
            code cells are unchanged, and otherwise as not run. If `only` is empty, a chapter
            whose code has changed since that build is executed again.
        reuse: do not execute a chapter whose code cells and library are as in the last build.
        say: called with a line of progress, from any thread.

    Raises:
        BuildError: after writing the site, if a chapter failed, if anything warned, or if at the
            standard profile a verdict differs from the prose's.
    """
    check_choice("profile", profile, PROFILES)
    for name in only or ():
        check_choice("only", name, listed_chapters())
    runs = [Execution(Chapter(name), profile, {}, Path(store)) for name in listed_chapters()]
    for run in runs:
        try:
            run.parameters = resolve(run.chapter, profile, {})
        except InputError:
            if only is None or run.chapter.name in only:
                raise
    address = repository()
    ran_in, html = Path(out, "_build", "chapters").resolve(), Path(out, "_build", "html")
    folders.claim(html)
    folders.claim(ran_in)
    due = [run for run in runs if _is_due(run, ran_in, only, reuse, say)]

    def started(run: Execution) -> None:
        say(f"{run.chapter.name}: running")
        run.outdate(ran_in)  # its figures are about to be overwritten

    def ended(run: Execution) -> None:
        if run.not_run:
            say(f"{run.chapter.name}: not run. {run.not_run}")
        else:
            run.save(ran_in)
            say(f"{run.chapter.name}: {summary.verdict(run)}, {summary.duration(run.seconds)}")

    start = time.perf_counter()
    with overlap.environment(kernel.variables(scheduler, workers)):
        with overlap.running(due, ran_in, overlap.at_once(profile), started, ended):
            generated = explorer.fragments(profile, Path(store), scheduler)
        whole = all(run in due for run in runs)
        generated |= fragments.generate(runs, profile, time.perf_counter() - start if whole else 0)

        say("pages: building")
        missing = contents()[1] if only is None else []
        problems = [f"_toc.yml lists {source}, which is missing" for source in missing]
        problems += [line for run in runs for line in run.problems(strict=profile == "standard")]
        with tempfile.TemporaryDirectory() as scratch:
            built = site.render(runs, generated, address, ran_in, Path(scratch).resolve(), problems)
            folders.publish(built, html)
    if problems:
        raise BuildError("\n".join([*problems, f"the site, with these problems, is in {html}"]))
    return html / "index.html"


def _is_due(
    run: Execution,
    ran_in: Path,
    only: Collection[str] | None,
    reuse: bool,
    say: Callable[[str], None],
) -> bool:
    """Whether `run` must be executed. If not, it is filled from the last build, or left out."""
    name, (earlier, same) = run.chapter.name, run.earlier(ran_in)
    wanted = only is None or name in only
    if (
        earlier
        and same
        and (not wanted or (reuse and not earlier.stale and not earlier.problems(False)))
    ):
        vars(run).update(vars(earlier))
        say(f"{name}: kept from the last build")
        return False
    if wanted or (earlier and not only):
        return True
    run.not_run = "It was left out of this build."
    why = (
        "its code has changed since the last build" if earlier else f"no {run.profile} run is kept"
    )
    say(f"{name}: shown as not run, since {why}")
    return False
