"""The one way to a model that runs, so that measuring weights imports no torch."""

from typing import TYPE_CHECKING

from hdattention.pretrained.layouts import Layout
from hdattention.support.errors import require

if TYPE_CHECKING:
    from hdattention.pretrained.language_model import LanguageModel


def language_model(layout: Layout, *, predicts: bool = False) -> "LanguageModel":
    """The model of `layout`, or an error that names the extra that it needs."""
    for module in ("tokenizers", "torch", "transformers"):
        require(module, "book")
    from hdattention.pretrained.language_model import LanguageModel

    return LanguageModel(layout, predicts=predicts)
