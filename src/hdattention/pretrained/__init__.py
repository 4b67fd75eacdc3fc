"""Query-key spectra of real checkpoints. The chapter on real transformers teaches them."""

from hdattention.pretrained.checkpoint import Checkpoint, read
from hdattention.pretrained.figures import plot_spectra, plot_statistic
from hdattention.pretrained.files import UnavailableError
from hdattention.pretrained.head import Head
from hdattention.pretrained.language_model import untrained
from hdattention.pretrained.passages import PASSAGES
from hdattention.pretrained.truncation import truncate

__all__ = [
    "PASSAGES",
    "Checkpoint",
    "Head",
    "UnavailableError",
    "plot_spectra",
    "plot_statistic",
    "read",
    "truncate",
    "untrained",
]
