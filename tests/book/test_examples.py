"""The code on the prose pages runs as it is written."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from hdattention.cli import build_app, main

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(
    r"(?P<untested><!-- untested: .+? -->\s*)?"
    r"^```(?P<language>python|bash|console|sh)\n(?P<code>[\s\S]*?)^```",
    re.MULTILINE,
)
# A cluster, a download, or a chapter's time.
IMPRACTICAL = re.compile(
    r"""scheduler[= ]|\bread\(["'][\w.-]+/|^(book|chapter|inspect|figures [^-])"""
)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("book/*.md"))]
    if BLOCK.search(page.read_text(encoding="utf-8"))
]


def commands(code):
    for line in code.replace("\\\n", " ").splitlines():
        if found := re.match(r"(?:\$ )?(?:\.venv/bin/)?hdattention (.+)", line):
            yield shlex.split(re.split(r" [|>] ", found[1])[0], comments=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names, missing = {}, False
    for block in BLOCK.finditer(page.read_text(encoding="utf-8")):
        if block["language"] == "python":
            code = compile(block["code"], page.name, "exec")
            if block["untested"] or IMPRACTICAL.search(block["code"]):
                missing = True
            elif (
                not missing or "import " in block["code"]
            ):  # otherwise it continues a skipped block
                exec(code, names)
            continue
        for arguments in commands(block["code"]):
            if block["untested"] or IMPRACTICAL.search(" ".join(arguments)):
                command = typer.main.get_command(build_app()).commands[arguments[0]]
                command.make_context(arguments[0], arguments[1:])  # raises at an unknown option
            else:
                assert main(arguments) == 0, arguments
