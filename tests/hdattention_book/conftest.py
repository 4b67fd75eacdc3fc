"""A small book of its own, so that these tests take seconds."""

import shutil

import pytest

from hdattention_book import sources

LINE = """
# %% [markdown]
# # A line
#
# It ends at {glue}`end:.1f`, as {numref}`line-plot` shows. Its name is {glue}`name`.
# See {ref}`line-slope` and {cite:t}`kobayashi_weight_decay`.
# It is not {py:func}`~hdattention.decompose`.

# %% tags=["parameters"]
slope = 2.0
points = [1, 2]
name = "<b>plain</b>"
store = "results"

# %% tags=["hide-input"]
import os

from hdattention import InputError, plotting
from hdattention.report import Report

if slope > 100:
    raise InputError("slope must be at most 100")
report = Report("line")

# %% [markdown]
# (line-slope)=
# ## Its slope
#
# <div class="live" data-kind="line">
# <img src="../_images/line-plot.png" alt="A still."><script>move()</script>
# </div>

# %%
report.glue(end=slope * points[-1], name=name)
report.check("The line is steep.", slope, what="slope", at_least=1, scope="paper")
report.check("The line is flat.", slope, what="slope", at_most=0, expect="fails", scope="limit")
report.verdict(f"Its slope is |{slope}|.")
print("scheduler", os.environ.get("HDATTENTION_SCHEDULER"), os.environ.get("HDATTENTION_WORKERS"))
assert "HDATTENTION_EXPORT" not in os.environ, "the figure does not need this section"

# %% [markdown]
# ## Its picture

# %% tags=["hide-input"]
fig, (ax, other) = plotting.panels(2)
ax.plot(points, [slope * x for x in points], label="line")
other.plot([0], [7], label="dot")

# %% [markdown]
# ```python
# ## no heading
# ```

# %% tags=["hide-input"]
report.figure("plot", fig, caption="A line.", alt='It rises: "fast".')
"""
OFFLINE = """
# %% [markdown]
# # Offline
#
# (offline-section)=
# ## The result is {glue}`result`

# %% tags=["parameters"]
store = "results"

# %%
from hdattention.report import Report

report = Report("offline")
report.check("Never shown.", 0, what="gap", at_most=1)
report.skip("There is no <network>.")
report.figure("absent", None, caption="", alt="")
"""
EXITS = """
# %% [markdown]
# # Exits

# %% tags=["parameters"]
size = 1
killed = True

# %%
import os

if killed:
    os.kill(os.getpid(), 9)
raise SystemExit(0)
"""
INDEX = """(scope-rule)=
# Index

The end is {glue}`line/end:.2f`, the result {glue}`offline/result`; see {ref}`offline-section`.

```{include} generated/line/plot.md
```

```{include} generated/offline/absent.md
```

```{include} generated/verdicts/line.md
```

```{include} generated/pictures/line/plot.md
```

```{include} generated/verdicts.md
```

```{eval-rst}
.. autofunction:: hdattention.decompose
```

```{bibliography}
```
"""
TOC = """
format: jb-book
root: index
parts:
  - caption: All
    chapters:
      [{file: evidence}, {file: chapters/line}, {file: chapters/offline}, {file: chapters/exits}]
"""


@pytest.fixture
def book(tmp_path, monkeypatch):
    """The sources' folder. The working folder is an empty one."""
    root = tmp_path / "package" / "_book"
    files = {
        "notebooks/line.py": LINE,
        "notebooks/offline.py": OFFLINE,
        "notebooks/exits.py": EXITS,
        "notebooks/profiles/quick/line.yml": "slope: 1e-3",
        "book/index.md": INDEX,
        "_toc.yml": TOC,
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text.lstrip())
    for name in (
        "_config.yml",
        "book/references.bib",
        "book/evidence.md",
        "book/_static/download.js",
    ):
        (root / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(sources.root() / name, root / name)
    monkeypatch.setattr(sources, "PACKAGE", root.parent)
    for name in ("REPOSITORY", "SCHEDULER", "WORKERS"):
        monkeypatch.delenv(f"HDATTENTION_{name}", raising=False)
    monkeypatch.delenv("GITHUB_REPOSITORY", raising=False)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return root
