"""Every figure can be drawn from the set-up and its own section, and is then the book's figure."""

import json

import pandas as pd
import pytest

from hdattention import plotting
from hdattention_book.parameters import prepare
from hdattention_book.sources import Chapter, listed_chapters

pytestmark = pytest.mark.site


def sections():
    """Each section's cells and figures. Those of its last figure begin with those of the others."""
    for chapter in map(Chapter, listed_chapters()):
        needs = {name: set(chapter.needs(name)) for name in chapter.figures}
        for cells in dict.fromkeys(map(frozenset, needs.values())):
            if not any(cells < others for others in needs.values()):
                names = [name for name in needs if needs[name] <= cells]
                label = f"{chapter.name}/{'+'.join(names)}"
                yield pytest.param(chapter, sorted(cells), names, id=label)


@pytest.mark.parametrize(("chapter", "cells", "names"), list(sections()))
def test_a_section_runs_alone(site, chapter, cells, names, tmp_path, monkeypatch):
    run = prepare(chapter, "quick", {}, site.parents[1] / "store")  # as `make chapters` leaves it
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("HDATTENTION_EXPORT", json.dumps({"formats": ["csv"]}))
    namespace = {"__name__": "__main__"}
    with plotting.style():  # as in the build's kernel
        for i in cells:
            exec(compile(chapter.code[i].source, f"code cell {i + 1}", "exec"), namespace)
            if "parameters" in chapter.code[i].metadata.get("tags", []):
                namespace |= run.injected
    for name in names:
        path = f"figures/{chapter.name}/{name}.csv"
        in_the_book = pd.read_csv(site.parent / "chapters" / path)
        pd.testing.assert_frame_equal(pd.read_csv(path), in_the_book, rtol=1e-6, atol=1e-9)
