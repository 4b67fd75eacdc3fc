"""Pictures kept in a store, so that a figure that has not changed is not drawn again.

Drawing takes about a second a panel, which is most of a build with a full store. A figure's key is
the hash of its pickle, which holds every artist and the style, so any change gives another key.
"""

import hashlib
import io
import pickle
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.transforms import TransformNode

from hdattention.jobs.code import code_hash
from hdattention.jobs.remember import remember
from hdattention.jobs.task import Code, Row, Task
from hdattention.plotting.styles import current_settings

KIND = "pictures"
Files = dict[str, bytes]  # by their endings


def kept(draw: Callable[[Figure], Files], figure: Figure, store: str | Path | None) -> Files:
    """`draw(figure)`, from the store if the very same figure has been drawn before."""
    name = None if store is None else _name(figure)
    if name is None:
        return draw(figure)

    def compute() -> list[Row]:
        return [{ending: np.frombuffer(data, np.uint8) for ending, data in draw(figure).items()}]

    request = {"points": [{"figure": name, "matplotlib": mpl.__version__}]}
    (outcome,) = remember([Task(KIND, request, compute, Code(partial(code_hash, KIND)))], store)
    (row,) = outcome.rows
    return {ending: data.tobytes() for ending, data in row.items()}


def _name(figure: Figure) -> str | None:
    """The hash of a figure, or None if it cannot be told from others."""
    state = io.BytesIO()
    try:
        _Pickler(state).dump((figure, current_settings()))
    except (pickle.PicklingError, TypeError, AttributeError):
        return None
    return hashlib.sha256(state.getvalue()).hexdigest()


class _Pickler(pickle.Pickler):
    """Gives the same bytes for the same figure in any process. They are never loaded."""

    def persistent_id(self, thing: object) -> str | None:
        """A pickle tells equal strings apart by their addresses, unless they are interned."""
        return sys.intern(thing) if type(thing) is str else None

    def reducer_override(self, thing: object) -> Any:
        if isinstance(thing, FunctionType) and thing.__module__ == "__main__":
            raise pickle.PicklingError("only its name would count, and it may have been edited")
        if isinstance(thing, TransformNode):  # its one dict has the addresses of its dependants
            return type(thing), (), [v for v in vars(thing).values() if not isinstance(v, dict)]
        return NotImplemented
