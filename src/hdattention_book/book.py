"""The whole build: execute the chapters, then make the site."""

import tempfile
import time
from pathlib import Path

from hdattention.jobs.progress import say
from hdattention.support.errors import InputError, check_choice
from hdattention_book import explorer, folders, fragments, overlap, site, summary
from hdattention_book.compute import Compute
from hdattention_book.execution import BuildError, Execution
from hdattention_book.parameters import prepare
from hdattention_book.repository import repository
from hdattention_book.sources import PROFILES, Chapter, contents, listed_chapters


def build_book(out: Path, profile: str, store: Path, only: list[str] | None, reuse: bool) -> Path:
    """Build the site in `out/_build/html`, and return its first page.

    Args:
        only: execute just these chapters. Any other is shown from the last build in `out` if its
            code cells are unchanged, and otherwise as not run. If `only` is empty, a chapter
            whose code has changed since that build is executed again.
        reuse: do not execute a chapter whose code cells and library are as in the last build.

    Raises:
        BuildError: after writing the site, if a chapter failed, if anything warned, or if at the
            standard profile a verdict differs from the prose's.
    """
    check_choice("profile", profile, PROFILES)
    for name in only or ():
        check_choice("only", name, listed_chapters())
    address = repository()
    ran_in, html = (out / "_build/chapters").resolve(), out / "_build/html"
    runs, due = [], []
    for chapter in map(Chapter, listed_chapters()):
        wanted = only is None or chapter.name in only
        try:
            run = prepare(chapter, profile, {}, store)
        except InputError:
            if wanted:
                raise
            run = Execution(chapter, profile, {}, store)
        earlier, same = run.earlier(ran_in)
        if (
            earlier
            and same
            and (not wanted or (reuse and not earlier.stale and not earlier.problems(False)))
        ):
            run = earlier
            say(f"{chapter.name}: kept from the last build")
        elif wanted or (earlier and not only):
            due.append(run)
        else:
            run.not_run = "It was left out of this build."
            why = (
                "its code has changed since the last build"
                if earlier
                else f"no {profile} run is kept"
            )
            say(f"{chapter.name}: shown as not run, since {why}")
        runs.append(run)
    folders.claim(html)
    folders.claim(ran_in)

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
    with overlap.running(
        due, ran_in, overlap.at_once(profile, Compute().cores), Compute(), started, ended
    ):
        generated = explorer.fragments(profile, store)
    generated |= fragments.generate(runs, profile, (time.perf_counter() - start) * (due == runs))

    say("pages: building")
    problems = [
        f"_toc.yml lists {name}, which is missing" for name in contents()[1] if only is None
    ]
    problems += [line for run in runs for line in run.problems(strict=profile == "standard")]
    with tempfile.TemporaryDirectory() as scratch:
        built = site.render(runs, generated, address, ran_in, Path(scratch).resolve(), problems)
        folders.publish(built, html)
    if problems:
        raise BuildError(*problems, f"the site, with these problems, is in {html}")
    return html / "index.html"
