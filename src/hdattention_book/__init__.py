"""Execute chapters and build the site. Only this package knows papermill and Jupyter Book.

A *chapter* is a source file (`sources`). A *run* is an `Execution` of it: the outputs of its code
cells, in which a `Report` has left its records. The way through, from the `commands`:

    parameters, kernel   check a run's parameters, and execute its cells
    rerun                one chapter, or some of its figures, outside the book
    book                 all the chapters: `saved` says which must run, and `overlap` runs them
    page, notebook       a run as a page of the site, and as a notebook for a reader
    evidence, summary    the checks: at a chapter's end, and on their own page
    fragments, explorer, benchmarks   what the prose pages include
    runtime              the Python that runs in the site's pages
    results              a chapter's stored results as a zip: offered by the site, taken by `rerun`
    site, extension      Jupyter Book, and what is added to it
    reference, formulas  the API's page: its list, its links and its typeset docstrings

A chapter hears from the build through its parameters and through variables of its environment:
those of `compute.Compute`, that of `hdattention.support.export`, and the store's `LEDGER`.
"""
