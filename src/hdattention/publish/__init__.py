"""Execute chapters and build the site. Only this package knows papermill and Jupyter Book."""

import importlib.util
from typing import Any

from hdattention.support.errors import require

# Each is imported at its first use: one figure should not wait for what builds the site.
_MODULES = {
    "BuildError": "execution",
    "build_book": "book",
    "export_figure": "export",
    "list_figures": "export",
    "run_chapter": "rerun",
}
__all__ = list(_MODULES)

for _module in ("jupytext", "papermill", "ipykernel", "matplotlib", "jupyter_book"):
    if importlib.util.find_spec(_module) is None:
        require(_module, "book")


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
