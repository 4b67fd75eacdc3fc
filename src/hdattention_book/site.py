"""From runs to HTML. Jupyter Book works on a copy of the sources, so builds do not collide."""

import contextlib
import io
import json
import re
import shutil
import sys
import warnings
from pathlib import Path

import yaml
from jupyter_book.sphinx import build_sphinx

from hdattention.jobs.progress import Advance, progress
from hdattention.report.files import NARROW
from hdattention_book import markup
from hdattention_book.execution import FORMATS, BuildError, Execution
from hdattention_book.notebook import reader_notebook
from hdattention_book.page import chapter_page, figure_stem
from hdattention_book.repository import Repository
from hdattention_book.results import Offer
from hdattention_book.sources import contents, read_yaml, root

_MAX_JOBS = 4  # more would have too few pages each
_COLOURS = re.compile(r"\x1b\[[\d;]*m")  # of a terminal


def write_sources(
    source: Path,
    runs: list[Execution],
    generated: dict[str, str | bytes],
    repository: Repository | None,
    offers: dict[str, Offer],
    ran_in: Path,
    problems: list[str],
) -> None:
    """Make `source` a copy of `book/` with its numbers glued, the chapters, and `generated`.

    The figures come from `ran_in`. What cannot be glued is added to `problems`.
    """
    shutil.copytree(root() / "book", source, copy_function=shutil.copyfile)
    config = read_yaml(root() / "_config.yml")
    if repository:
        icon = {"name": "Source", "url": repository.url, "icon": "fa-solid fa-code-branch"}
        config["sphinx"]["config"]["html_theme_options"]["icon_links"] = [icon]
    files = generated | {"_toc.yml": yaml.dump(contents().toc), "_config.yml": yaml.dump(config)}

    def lookup(key: str) -> str | float:
        """On a prose page, a glued number is named chapter/name."""
        chapter, _, name = key.partition("/")
        return {run.chapter.name: run for run in runs}[chapter].glued(name)

    for page in source.glob("*.md"):
        text = page.read_text(encoding="utf-8")
        files[page.name] = markup.fill(text, lookup, f"book/{page.name}", problems)
    for run in runs:
        offer = offers.get(run.chapter.name)
        files[f"chapters/{run.chapter.name}.ipynb"] = chapter_page(run, repository, offer, problems)
        for name, record in run.figures.items():
            kinds = (*FORMATS, NARROW) if record["narrow"] else FORMATS
            for kind in kinds:
                made = ran_in / f"{record['stem']}.{kind}"
                files[f"{figure_stem(run.chapter.name, name)}.{kind}"] = made.read_bytes()
    _write(source, files)


def render(
    source: Path, html: Path, runs: list[Execution], cores: int, problems: list[str]
) -> None:
    """Build the site of `source` in `html`, and add its warnings to `problems`."""
    with _progress(source, html):
        _jupyter_book(source, html, cores, problems)
    for run in runs:
        name, text = f"{run.chapter.name}.ipynb", reader_notebook(run, {}, [], html)
        script = f"saveNotebook({json.dumps(name)}, {json.dumps(text)});"  # _static/download.js
        _write(html / "_sources/chapters", {name: text, f"{name}.js": script})
    (html / ".nojekyll").touch()


def _progress(source: Path, html: Path) -> contextlib.AbstractContextManager[Advance]:
    """Sphinx works in several processes, so its progress is told by the files that they leave."""
    paths = [*source.glob("*.md"), *source.glob("chapters/*.ipynb")]
    pages = [path.relative_to(source) for path in paths]
    files = [html.with_name(".doctrees") / page.with_suffix(".doctree") for page in pages]
    files += [html / page.with_suffix(".html") for page in pages]
    waiting = set(files)

    def count_files(advance: Advance) -> None:
        made = {file for file in waiting if file.exists()}
        waiting.difference_update(made)
        advance(len(made), f"{len(list(html.rglob('*.html')))} written")

    return progress("pages", len(files) + 1, count_files)  # the library's source pages come last


def _jupyter_book(source: Path, html: Path, cores: int, problems: list[str]) -> None:
    """As `jupyter-book build --all -W -n --keep-going`, which has no option for several cores."""
    toc = str(source / "_toc.yml")
    settings = {"external_toc_path": toc, "nitpicky": True, "latex_individualpages": False}
    with contextlib.redirect_stderr(io.StringIO()) as said, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python's, about the tools themselves
        status = build_sphinx(
            source,
            html,
            noconfig=True,
            path_config=source / "_config.yml",
            confoverrides=settings,
            force_all=True,
            warningiserror=True,
            keep_going=True,
            quiet=True,
            jobs=min(cores, _MAX_JOBS) if sys.platform == "linux" else 1,  # jobs are forks
        )
    if isinstance(status, KeyboardInterrupt):
        raise status
    log = _COLOURS.sub("", said.getvalue()).replace(f"{source}/", "book/")
    if not (html / "searchindex.js").exists():
        raise BuildError(*problems, f"Jupyter Book stopped:\n{log.strip()}")
    if status != 0:
        lines = re.findall(r".*\b(?:WARNING|ERROR|CRITICAL):.*", log)
        problems += lines or [f"Jupyter Book failed:\n{log.strip()}"]


def _write(folder: Path, files: dict[str, str | bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
