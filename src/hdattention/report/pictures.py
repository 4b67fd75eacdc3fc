"""Pictures kept in a store, so that a figure that has not changed is not drawn again.

Drawing takes about a second a panel, which is most of a build with a full store. A figure's key is
the hash of its pickle, which holds every artist and the style, so any change gives another key.
"""

import contextlib
import hashlib
import io
import pickle
import zipfile
from pathlib import Path
from types import FunctionType
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.transforms import TransformNode

from hdattention.jobs.code import code_hash
from hdattention.plotting.styles import current_settings
from hdattention.support.atomic import write_atomically
from hdattention.support.errors import InputError


def place(store: str | Path, figure: Figure) -> Path | None:
    """The file that keeps this figure's pictures, or None if it cannot be told from others."""
    state = io.BytesIO()
    try:
        _Pickler(state).dump((figure, current_settings()))
    except (pickle.PicklingError, TypeError, AttributeError):
        return None
    code = f"{mpl.__version__} {code_hash('pictures')}"
    key = hashlib.sha256(code.encode() + state.getvalue()).hexdigest()[:32]
    return Path(store).expanduser() / "pictures" / f"{key}.pictures"


def load(path: Path) -> dict[str, bytes] | None:
    """The pictures by their files' endings. None if they are missing or damaged."""
    try:
        with zipfile.ZipFile(path) as archive:
            return {name: archive.read(name) for name in archive.namelist()} or None
    except Exception:  # damaged bytes make zipfile raise errors of almost any class
        return None


def keep(path: Path, pictures: dict[str, bytes]) -> None:
    """Store the pictures. If that cannot be done, they are simply drawn again next time."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in pictures.items():
            archive.writestr(name, content)
    with contextlib.suppress(OSError, InputError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, buffer.getvalue())


class _Pickler(pickle.Pickler):
    """Gives the same bytes for the same figure in any process. They are never loaded."""

    def reducer_override(self, thing: object) -> Any:
        if isinstance(thing, FunctionType) and thing.__module__ == "__main__":
            raise pickle.PicklingError("only its name would count, and it may have been edited")
        if isinstance(thing, TransformNode):  # its one dict has the addresses of its dependants
            return type(thing), (), [v for v in vars(thing).values() if not isinstance(v, dict)]
        return NotImplemented
