"""What moves in the book's pages, and what runs in them.

    chapters.py     the chapters' live figures, each with a static picture; data.py has their format
    panels.py       what a "Try it" cell draws; outside a page, pictures.py draws it with matplotlib
    page.py         where a page's calls arrive: for a cell, or for the explorer
    cells.py        runs a cell
    laboratory.py   solves and trains for the explorer

A page has only NumPy, so each public name is imported at its first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
