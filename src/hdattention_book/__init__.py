"""Execute chapters and build the site. Only this package knows papermill and Jupyter Book."""
