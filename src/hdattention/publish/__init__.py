"""Execute chapters and build the site. Only this package knows papermill and Jupyter Book."""

import importlib.util

from hdattention.support.errors import require

# None is imported here: one figure should not wait for what builds the site.
for _module in ("jupytext", "papermill", "ipykernel", "matplotlib", "jupyter_book"):
    if importlib.util.find_spec(_module) is None:
        require(_module, "book")
