"""The whole build: execute the chapters, then make the site."""

import tempfile
import time
from pathlib import Path

from hdattention.jobs.progress import say
from hdattention.support.errors import InputError, check_choice
from hdattention_book import (
    explorer,
    folders,
    fragments,
    overlap,
    results,
    runtime,
    saved,
    site,
    summary,
)
from hdattention_book.compute import Compute
from hdattention_book.execution import BuildError, Execution
from hdattention_book.parameters import prepare
from hdattention_book.repository import repository
from hdattention_book.sources import PROFILES, Chapter, contents, listed_chapters


def build_book(
    out: Path, profile: str, store: Path, only: list[str] | None, reuse: bool, compute: Compute
) -> Path:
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
    planned = [
        _plan(Chapter(name), profile, store, ran_in, only, reuse) for name in listed_chapters()
    ]
    runs = [run for run, _ in planned]
    due = [run for run, is_due in planned if is_due]
    folders.claim(html)
    folders.claim(ran_in)

    def started(run: Execution) -> None:
        say(f"{run.chapter.name}: running")
        saved.outdate(run, ran_in)  # its figures are about to be overwritten

    def ended(run: Execution) -> None:
        if run.not_run:
            say(f"{run.chapter.name}: not run. {run.not_run}")
        else:
            saved.save(run, ran_in)
            say(f"{run.chapter.name}: {summary.verdict(run)}, {summary.duration(run.seconds)}")

    start, slots = time.perf_counter(), overlap.at_once(profile, compute.cores)
    with overlap.running(due, ran_in, slots, compute, started, ended) as share:
        generated = explorer.fragments(profile, store, share)
    seconds = time.perf_counter() - start if due == runs else None
    generated |= fragments.generate(runs, profile, seconds, compute.cores)

    say("pages: building")
    problems: list[str] = []
    if only is None:
        problems += [f"_toc.yml lists {name}, which is missing" for name in contents().missing]
    for run in runs:
        problems += run.problems(strict=profile == "standard")
    with tempfile.TemporaryDirectory() as scratch:
        source, html_to_be = (Path(scratch).resolve() / name for name in ("book", "html"))
        generated |= runtime.provide(html_to_be, problems)
        offers = results.offer(runs, html_to_be)
        site.write_sources(source, runs, generated, address, offers, ran_in, problems)
        site.render(source, html_to_be, runs, compute.cores, problems)
        folders.publish(html_to_be, html)
    if problems:
        raise BuildError(*problems, f"the site, with these problems, is in {html}")
    return html / "index.html"


def _plan(
    chapter: Chapter, profile: str, store: Path, ran_in: Path, only: list[str] | None, reuse: bool
) -> tuple[Execution, bool]:
    """The run that the book will show of a chapter, and whether it is still to be executed."""
    wanted = only is None or chapter.name in only
    try:
        run = prepare(chapter, profile, {}, store)
    except InputError:
        if wanted:
            raise
        run = Execution(chapter, profile, {}, store)  # a draft must not stop the other chapters

    earlier, unedited = saved.earlier(run, ran_in)
    if earlier is not None and unedited:
        sound = not earlier.stale and not earlier.problems(strict=False)
        if not wanted or (reuse and sound):
            say(f"{chapter.name}: kept from the last build")
            return earlier, False
    if wanted or (earlier is not None and only == []):
        return run, True

    why = "its code has changed since the last build" if earlier else f"no {profile} run is kept"
    say(f"{chapter.name}: shown as not run, since {why}")
    run.not_run = "It was left out of this build."
    return run, False
