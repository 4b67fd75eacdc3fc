"""A fixed English text for the truncation experiment.

A language model wrote these passages for this project, each in a different genre and before any
loss was measured. Their people, places and events are invented.
"""

from collections.abc import Iterable, Sequence
from importlib.resources import files

from hdattention.support.errors import InputError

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


def check_passages(passages: Sequence[str]) -> list[str]:
    """A list of at least one text."""
    texts = listed("passages", passages)
    for text in texts:
        if not isinstance(text, str):
            raise InputError(f"a passage must be text, not {text!r:.60}")
    return texts
