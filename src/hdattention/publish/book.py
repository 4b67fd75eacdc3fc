"""The whole build: execute the chapters, then make the site."""

import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

from hdattention.publish import explorer, folders, fragments, kernel, site, summary
from hdattention.publish.execution import BuildError, Execution
from hdattention.publish.parameters import resolve
from hdattention.publish.repository import repository
from hdattention.publish.sources import PROFILES, Chapter, contents, listed_chapters
from hdattention.support.errors import InputError, check_choice, require


def build_book(
    out: str | Path = ".",
    *,
    profile: str = "standard",
    store: str | Path = "results",
    scheduler: str | None = None,
    only: Collection[str] | None = None,
    reuse: bool = False,
    say: Callable[[str], None] = lambda line: None,
) -> Path:
    """Build the site in `out/_build/html`, and return its first page.

    Args:
        only: execute just these chapters. Any other is shown from the last build in `out` if its
            code cells are unchanged, and otherwise as not run.
        reuse: do not execute a chapter whose code cells and library are as in the last build.
        say: called with a line of progress.

    Raises:
        BuildError: after writing the site, if a chapter failed, if anything warned, or if at the
            standard profile a verdict differs from the prose's.
    """
    for module in ("jupyter_book", "sphinx_book_theme"):
        require(module, "book")
    check_choice("profile", profile, PROFILES)
    for name in only or ():
        check_choice("only", name, listed_chapters())
    runs = [Execution(Chapter(name), profile, {}) for name in listed_chapters()]
    for run in runs:
        try:
            run.parameters = resolve(run.chapter, profile, {})
        except InputError:
            if only is None or run.chapter.name in only:
                raise
    address, store = repository(), Path(store)
    ran_in, html = Path(out, "_build", "chapters"), Path(out, "_build", "html")
    folders.claim(html)
    folders.claim(ran_in)

    cold, problems = kernel.is_empty(store), list[str]()
    if only is None:
        problems += [f"_toc.yml lists {source}, which is missing" for source in contents()[1]]
    for i, run in enumerate(runs):
        name = run.chapter.name
        saved = ran_in / f"{name}.json"
        earlier, wanted = run.earlier(saved), only is None or name in only
        if earlier and (
            not wanted or (reuse and not earlier.stale and not earlier.problems(False))
        ):
            runs[i] = earlier
            say(f"{name}: kept from the last build")
        elif not wanted:
            run.not_run = "It was left out of this build."
        else:
            say(f"{name}: running")
            saved.unlink(missing_ok=True)  # its figures are about to be overwritten
            run.cold = cold
            kernel.execute(run, ran_in, store, scheduler)
            if run.not_run:
                say(f"{name}: not run. {run.not_run}")
            else:
                run.save(saved)
                say(f"{name}: {summary.verdict(run)}, {summary.duration(run.seconds)}")
        problems += runs[i].problems(strict=profile == "standard")

    say("pages: building")
    generated = fragments.generate(runs, profile) | explorer.fragments(profile, store, scheduler)
    with tempfile.TemporaryDirectory() as scratch:
        built = site.render(runs, generated, address, ran_in, Path(scratch).resolve(), problems)
        folders.publish(built, html)
    if problems:
        raise BuildError("\n".join([*problems, f"the site, with these problems, is in {html}"]))
    return html / "index.html"
