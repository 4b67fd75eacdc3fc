"""A fixed English text, and the one way in for the caller's own.

A language model wrote these passages for this project, each in a different genre and before any
loss was measured. Their people, places and events are invented.
"""

from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files

from hdattention.support.errors import InputError

Passages = dict[int, str]  # those that are not blank, by their places in the caller's list

MAX_PIECE = 1024  # tokens of a long passage that are run together, which bounds the memory

_TEXT = files("hdattention.pretrained").joinpath("passages.txt").read_text(encoding="utf-8")
PASSAGES = tuple(" ".join(passage.split()) for passage in _TEXT.split("\n\n"))


def listed(name: str, values: Sequence) -> list:
    """`values` as a list. One string is refused, as it would be a list of letters."""
    is_list = isinstance(values, Iterable) and not isinstance(values, str)
    items = list(values) if is_list else []
    if not items:
        raise InputError(f"{name} must be a list with at least one entry, not {values!r:.60}")
    return items


def check_passages(name: str, given: str | Sequence[str]) -> Passages:
    """One text or a list of them, as every call that runs a model takes it."""
    if isinstance(given, str):
        given = [given]
    if isinstance(given, bytes):
        raise InputError(f"{name} must be text, not bytes: decode them first")
    if isinstance(given, Mapping) or hasattr(given, "columns"):  # these would give their keys
        raise InputError(f"{name} must be text or a list of texts, not a {type(given).__name__}")
    passages = {}
    for place, text in enumerate(listed(name, given)):
        if not isinstance(text, str):
            raise InputError(f"passage {place} must be text, not {text!r:.60}")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError(
                f"passage {place} has the stray surrogate {text[error.start]!a} at character "
                f"{error.start}: read its file again in the right encoding"
            ) from None
        if text.strip():
            passages[place] = str(text)  # NumPy's strings print differently, and so would hash
    if not passages:
        raise InputError(f"{name} must not be blank")
    return passages
