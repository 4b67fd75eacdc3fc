"""The losses of one sample, a file each. Theory and training share these definitions."""

from hdattention.model.losses.base import SampleLoss
from hdattention.model.losses.cross_entropy import CrossEntropy
from hdattention.model.losses.custom import Loss
from hdattention.model.losses.heads import Pooled
from hdattention.model.losses.linear import Linear
from hdattention.model.losses.square import Square

LOSSES: dict[str, type[SampleLoss]] = {
    "square": Square,
    "cross_entropy": CrossEntropy,
    "linear": Linear,
}

__all__ = ["LOSSES", "CrossEntropy", "Loss", "Pooled", "SampleLoss", "Square"]
