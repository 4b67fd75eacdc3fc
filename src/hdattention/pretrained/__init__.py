"""Query-key spectra of real checkpoints. The chapter on real transformers teaches them.

`read` finds a model's `files`, in a folder or on the `hub`, and `layouts` finds the queries and
keys in them by the names in `families`. A `Checkpoint` hands out each `Head`, and measures it
against a null (`statistics`). Only `in_metric`, `samples` and `truncate` run the model on text
(`language_model`), and only they import torch.
"""

from hdattention.pretrained.checkpoint import Checkpoint, from_arrays, read
from hdattention.pretrained.figures import plot_spectra, plot_statistic
from hdattention.pretrained.head import Head
from hdattention.pretrained.hub import UnavailableError
from hdattention.pretrained.passages import PASSAGES
from hdattention.pretrained.samples import Samples
from hdattention.pretrained.stand_in import untrained
from hdattention.pretrained.truncation import truncate

__all__ = [
    "PASSAGES",
    "Checkpoint",
    "Head",
    "Samples",
    "UnavailableError",
    "from_arrays",
    "plot_spectra",
    "plot_statistic",
    "read",
    "truncate",
    "untrained",
]
