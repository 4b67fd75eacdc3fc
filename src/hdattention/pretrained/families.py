"""Where each family of models keeps its query and key weights. A new family is one entry."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

Read = Callable[[int, tuple[int, int]], np.ndarray]  # (which projection, its shape) to its weights
Pair = tuple[np.ndarray, np.ndarray]


def _apart(read: Read, heads: int, key_heads: int, d: int, p: int) -> Pair:
    """Two output-by-input matrices."""
    return read(0, (heads * p, d)), read(1, (key_heads * p, d))


def _side_by_side(read: Read, heads: int, key_heads: int, d: int, p: int) -> Pair:
    """One input-by-output matrix: all the queries, then the keys, then the values."""
    query, key, _ = np.split(read(0, (d, 3 * d)).T, 3)
    return query, key


def _interleaved(read: Read, heads: int, key_heads: int, d: int, p: int) -> Pair:
    """One output-by-input matrix: each head's query, key and value in turn."""
    fused = read(0, (3 * d, d)).reshape(heads, 3, p, d)
    query, key, _ = fused.swapaxes(0, 1)
    return query, key


@dataclass(frozen=True)
class Family:
    """The names in a family's files.

    Args:
        block: the start of the names of a layer's attention tensors.
        projections: the modules in the block that make queries and keys.
        others: whatever else the block holds in a plain model.
        embeddings: the table of token embeddings, if the model reads text.
        unpack: gives the rows of W_Qᵀ and of W_Kᵀ, head after head.
        spelling: the family's own words for the sizes in config.json.
        free_sizes: whether the configuration may set p and the number of keys.
        positions: how positions enter the scores, unless the configuration says.
    """

    name: str
    block: str
    projections: tuple[str, ...]
    others: tuple[str, ...]
    embeddings: str | None = "embeddings.word_embeddings.weight"
    unpack: Callable[[Read, int, int, int, int], Pair] = _apart
    spelling: Mapping[str, str] = field(default_factory=dict)
    free_sizes: bool = False
    positions: str = "absolute"

    def module(self, layer: int, which: int = 0) -> str:
        return self.block.format(layer) + self.projections[which]


BERT = Family(
    "bert", "encoder.layer.{}.attention.self.", ("query", "key"), ("value", "distance_embedding")
)
DISTILBERT = Family(
    "distilbert",
    "transformer.layer.{}.attention.",
    ("q_lin", "k_lin"),
    ("v_lin", "out_lin"),
    spelling={
        "hidden_size": "dim",
        "num_attention_heads": "n_heads",
        "num_hidden_layers": "n_layers",
    },
)
GPT2 = Family(
    "gpt2",
    "h.{}.attn.",
    ("c_attn",),
    ("c_proj", "bias", "masked_bias"),
    embeddings="wte.weight",
    unpack=_side_by_side,
    spelling={
        "hidden_size": "n_embd",
        "num_attention_heads": "n_head",
        "num_hidden_layers": "n_layer",
    },
)
GPT_NEOX = Family(
    "gpt_neox",
    "layers.{}.attention.",
    ("query_key_value",),
    ("dense", "rotary_emb", "bias", "masked_bias"),
    embeddings="embed_in.weight",
    unpack=_interleaved,
    positions="rotary",
)
LLAMA = Family(
    "llama",
    "layers.{}.self_attn.",
    ("q_proj", "k_proj"),
    ("v_proj", "o_proj", "rotary_emb"),
    embeddings="embed_tokens.weight",
    free_sizes=True,
    positions="rotary",
)
VIT = Family(
    "vit", "encoder.layer.{}.attention.attention.", ("query", "key"), ("value",), embeddings=None
)

# Matched by model type and not by tensor name: other families reuse these names with another
# meaning, such as interleaved heads or a norm between the projection and the score.
FAMILIES = {
    "gpt2": GPT2,
    "bert": BERT,
    "roberta": BERT,
    "xlm-roberta": BERT,
    "distilbert": DISTILBERT,
    "vit": VIT,
    "gpt_neox": GPT_NEOX,
    "llama": LLAMA,
    "mistral": LLAMA,
    "qwen2": LLAMA,
}
