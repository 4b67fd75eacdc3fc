"""One figure style, and functions that draw a table on matplotlib axes.

The axes stay ordinary axes: set scales, limits and labels, or draw more, with matplotlib itself.
"""

from hdattention.support.errors import require

require("matplotlib", "book")

from hdattention.plotting.curves import line, runs, theory, threshold  # noqa: E402
from hdattention.plotting.figures import panels  # noqa: E402
from hdattention.plotting.legends import legend  # noqa: E402
from hdattention.plotting.maps import heatmap  # noqa: E402
from hdattention.plotting.spectra import histogram, law, spectrum  # noqa: E402
from hdattention.plotting.styles import style  # noqa: E402
from hdattention.plotting.theme import color, ramp  # noqa: E402

__all__ = [
    "color",
    "heatmap",
    "histogram",
    "law",
    "legend",
    "line",
    "panels",
    "ramp",
    "runs",
    "spectrum",
    "style",
    "theory",
    "threshold",
]
