"""Where each family of models keeps its query and key weights."""

from dataclasses import dataclass

import numpy as np

from hdattention.pretrained.files import CONFIG, Files, one_line
from hdattention.support.errors import InputError, check_choice, check_integer

# Matched by model type and not by tensor name: other families reuse these names with another
# meaning, such as interleaved heads or a norm between the projection and the score.
FAMILIES = {
    "gpt2": "gpt2",
    "bert": "bert",
    "roberta": "bert",
    "xlm-roberta": "bert",
    "llama": "llama",
    "mistral": "llama",
    "qwen2": "llama",
}
TENSORS = {
    "gpt2": ("h.{}.attn.c_attn.weight",),
    "bert": (
        "encoder.layer.{}.attention.self.query.weight",
        "encoder.layer.{}.attention.self.key.weight",
    ),
    "llama": ("layers.{}.self_attn.q_proj.weight", "layers.{}.self_attn.k_proj.weight"),
}
GPT2_SPELLING = {
    "hidden_size": "n_embd",
    "num_attention_heads": "n_head",
    "num_hidden_layers": "n_layer",
}
MAX_LAYERS, MAX_HEADS, MAX_D, MAX_P = 1024, 1024, 65536, 1024


@dataclass(frozen=True)
class Layout:
    """The sizes of a model's attention, and the prefix of its tensors' names."""

    family: str
    prefix: str
    layers: int
    heads: int
    key_heads: int
    d: int
    p: int

    def factors(self, files: Files, layer: int) -> tuple[np.ndarray, np.ndarray]:
        """A layer's W_Q, shape (heads, d, p), and W_K, shape (key_heads, d, p)."""
        names = [self.prefix + name.format(layer) for name in TENSORS[self.family]]
        if self.family == "gpt2":  # one input-by-output matrix: queries, keys, values
            query, key, _ = np.split(files.tensor(names[0], (self.d, 3 * self.d)).T, 3)
        else:
            query = files.tensor(names[0], (self.heads * self.p, self.d))
            key = files.tensor(names[1], (self.key_heads * self.p, self.d))
        return query.reshape(-1, self.p, self.d).mT, key.reshape(-1, self.p, self.d).mT


def find_layout(files: Files) -> Layout:
    """Read the layout from the configuration, and refuse an unknown one before any weights load."""
    config = files.json(CONFIG)
    where = f"{files}: in {CONFIG},"
    family = FAMILIES[check_choice(f"{where} model_type", config.get("model_type"), FAMILIES)]

    def size(key: str, high: int, default: int | None = None) -> int:
        if family == "gpt2" and key not in config:
            key = GPT2_SPELLING[key]
        value = default if config.get(key) is None else config[key]
        if isinstance(value, int) and value.bit_length() > 64:
            value = "a huge number"
        return check_integer(f"{where} {key}", value, 1, high)

    layers = size("num_hidden_layers", MAX_LAYERS)
    heads = key_heads = size("num_attention_heads", MAX_HEADS)
    d = size("hidden_size", MAX_D)
    p = d // heads
    if family == "llama":
        key_heads = size("num_key_value_heads", heads, default=heads)
        p = size("head_dim", MAX_P, default=p)
        if heads % key_heads:
            raise InputError(f"{where} {heads} heads cannot share {key_heads} keys evenly")
    elif d % heads:
        raise InputError(f"{where} {heads} heads do not divide the dimension {d}")
    check_integer(f"{where} the width of a head", p, 1, MAX_P)
    return Layout(family, _prefix(files, family), layers, heads, key_heads, d, p)


def _prefix(files: Files, family: str) -> str:
    first = TENSORS[family][0].format(0)
    found = [name for name in files.shards if name == first or name.endswith("." + first)]
    if not found:
        raise InputError(f"{files} is not in the {family} layout: no tensor's name ends in {first}")
    if len(found) > 1:
        raise InputError(f"{files} holds more than one model: {one_line(', '.join(found))}")
    return found[0].removesuffix(first)
