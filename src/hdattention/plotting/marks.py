"""What an artist is, as its gid says to the legend and in the figure's CSV."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from matplotlib.artist import Artist

THEORY = "theory"
CAVEAT = "theory with a caveat"
LINE = "line"
RUNS = "runs"
UNCONVERGED = "runs not all converged"
HISTOGRAM = "histogram"
ATOM = "share at zero"
THRESHOLD = "threshold"
LEGEND = "merged legend"

CAVEAT_DASHES = (0, (2, 1.3))


class Note(NamedTuple):
    """What the figure's CSV says of an artist, beyond its label and its coordinates."""

    quantity: str = ""  # the column of the table that was drawn
    group: str = ""  # the value of `by`, where the label does not give it
    mass: float | None = None  # of an atom


notes: WeakKeyDictionary[Artist, Note] = WeakKeyDictionary()


def hidden(label: str) -> str:
    """matplotlib leaves a label that starts with an underscore out of the legend."""
    return "_" + label.removeprefix("_")
