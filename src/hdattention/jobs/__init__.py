"""Run tasks in parallel and keep each result. Nothing here knows what a task computes.

A *task* is one call: a *request* says what is asked, and its *code* is a hash of the source that
answers. Together they give its *key*. Its *outcome* is rows and warnings, or an error. A *store* is
a folder that holds a *record* of each outcome under its key.

    task.py        a task and its outcome
    code.py        the hash of the library's source behind each kind of result
    remember.py    the one way into a store: load what is there, compute the rest, keep it
    store.py       the files of a store
    archive.py     some of its records as one zip file, and the way back
    runner.py      computes tasks here, or through an executor
    executor.py    what an executor offers, and what its workers do
    local.py       the executor for this machine's cores; cores.py counts them
    cluster.py     the executor for Dask
    progress.py    the bar
    grid.py        product grids of settings
"""
