"""Execute chapters and build the site. Only this package knows papermill and Jupyter Book."""

from hdattention.support.errors import require

for _module in ("jupytext", "papermill", "ipykernel", "matplotlib"):
    require(_module, "book")

from hdattention.publish.book import build_book  # noqa: E402
from hdattention.publish.execution import BuildError  # noqa: E402
from hdattention.publish.rerun import export_figure, list_figures, run_chapter  # noqa: E402

__all__ = ["BuildError", "build_book", "export_figure", "list_figures", "run_chapter"]
