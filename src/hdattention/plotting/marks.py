"""What an artist is, as its gid says to the legend and in the figure's CSV."""

THEORY = "theory"
CAVEAT = "theory with a caveat"
RUNS = "runs"
UNCONVERGED = "runs not all converged"
HISTOGRAM = "histogram"
ATOM = "share at zero"
THRESHOLD = "threshold"
LEGEND = "merged legend"

CAVEAT_DASHES = (0, (2, 1.3))


def hidden(label: str) -> str:
    """matplotlib leaves a label that starts with an underscore out of the legend."""
    return "_" + label.removeprefix("_")
