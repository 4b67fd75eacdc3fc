"""From runs to HTML. Jupyter Book works on a copy of the sources, so builds do not collide."""

import contextlib
import io
import json
import re
import shutil
import sys
import warnings
from pathlib import Path
from typing import Any

import yaml
from jupyter_book.sphinx import build_sphinx

from hdattention.experiments.running.cores import cores
from hdattention.publish import markup
from hdattention.publish.execution import FORMATS, BuildError, Execution
from hdattention.publish.notebook import reader_notebook
from hdattention.publish.page import chapter_page, figure_stem
from hdattention.publish.repository import Repository
from hdattention.publish.sources import contents, root

_MAX_JOBS = 4  # more would have too few pages each


def render(
    runs: list[Execution],
    generated: dict[str, str | bytes],
    repository: Repository | None,
    ran_in: Path,
    scratch: Path,
    problems: list[str],
) -> Path:
    """Build the site under `scratch`, add its warnings to `problems`, and return its folder."""
    source = scratch / "book"
    shutil.copytree(root() / "book", source, copy_function=shutil.copyfile)
    _write(source / "_toc.yml", yaml.safe_dump(contents()[0]))
    _write(source / "_config.yml", _config(repository))
    _fill_pages(source, runs, problems)
    for path, text in generated.items():
        _write(source / path, text)

    for run in runs:
        name = run.chapter.name
        _write(source / "chapters" / f"{name}.ipynb", chapter_page(run, repository, problems))
        for record in run.records("figure"):
            stem = source / figure_stem(name, record["name"])
            stem.parent.mkdir(parents=True, exist_ok=True)
            for kind in [*FORMATS, *["narrow.png"] * record["narrow"]]:
                shutil.copyfile(ran_in / f"{record['stem']}.{kind}", f"{stem}.{kind}")

    html = _jupyter_book(source, scratch, problems)
    for run in runs:
        download = html / "_sources" / "chapters" / f"{run.chapter.name}.ipynb"
        text = reader_notebook(run, {}, [], html)
        _write(download, text)
        script = f"saveNotebook({json.dumps(download.name)}, {json.dumps(text)});"
        _write(download.with_suffix(".ipynb.js"), script)  # for _static/download.js
    _write(html / ".nojekyll", "")
    return html


def _config(repository: Repository | None) -> str:
    config = yaml.safe_load((root() / "_config.yml").read_text(encoding="utf-8"))
    if repository is not None:
        icon = {"name": "Source", "url": repository.url, "icon": "fa-solid fa-code-branch"}
        config["sphinx"]["config"].setdefault("html_theme_options", {})["icon_links"] = [icon]
    return yaml.safe_dump(config)


def _fill_pages(source: Path, runs: list[Execution], problems: list[str]) -> None:
    """On a prose page, a glued number is named chapter/name."""
    by_name = {run.chapter.name: run for run in runs}

    def lookup(key: str) -> Any:
        chapter, _, name = key.partition("/")
        return "(not run)" if by_name[chapter].not_run else by_name[chapter].glued[name]

    for page in source.glob("*.md"):
        missing: list[str] = []
        _write(page, markup.fill(page.read_text(encoding="utf-8"), lookup, missing))
        problems += [f"book/{page.name}: {line}" for line in missing]


def _jupyter_book(source: Path, scratch: Path, problems: list[str]) -> Path:
    """As `jupyter-book build --all -W -n --keep-going`, which has no option for several cores."""
    html, toc = scratch / "html", str(source / "_toc.yml")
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
            jobs=min(cores(), _MAX_JOBS) if sys.platform == "linux" else 1,  # jobs are forks
        )
    if isinstance(status, KeyboardInterrupt):
        raise status
    log = re.sub(r"\x1b\[[\d;]*m", "", said.getvalue()).replace(f"{source}/", "book/")
    if not (html / "searchindex.js").exists():
        raise BuildError("\n".join([*problems, f"Jupyter Book stopped:\n{log.strip()}"]))
    if status != 0:
        lines = re.findall(r".*\b(?:WARNING|ERROR|CRITICAL):.*", log)
        problems += lines or [f"Jupyter Book failed:\n{log.strip()}"]
    return html


def _write(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
