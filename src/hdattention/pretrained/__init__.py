"""Query-key spectra of real checkpoints. The chapter on real transformers teaches them."""

from hdattention.pretrained.checkpoint import Checkpoint, from_arrays, read
from hdattention.pretrained.figures import plot_spectra, plot_statistic
from hdattention.pretrained.head import Head
from hdattention.pretrained.hub import UnavailableError
from hdattention.pretrained.passages import PASSAGES
from hdattention.pretrained.stand_in import untrained
from hdattention.pretrained.truncation import truncate

__all__ = [
    "PASSAGES",
    "Checkpoint",
    "Head",
    "UnavailableError",
    "from_arrays",
    "plot_spectra",
    "plot_statistic",
    "read",
    "truncate",
    "untrained",
]
