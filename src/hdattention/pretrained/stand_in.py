"""A tiny GPT-2 that has learned nothing, written without torch."""

import json
import os
from pathlib import Path

import numpy as np

from hdattention.pretrained.checkpoint import Checkpoint, read
from hdattention.pretrained.names import CONFIG, TOKENIZER, WEIGHTS, one_line
from hdattention.support.errors import InputError, check_integer, require

_LAYERS, _HEADS, _D = 3, 4, 64
_WORDS = 256  # a token for each byte
_CONTEXT = 2048  # bytes, which is room for any of the passages
_SPREAD = 0.15  # near 1/√d, so that attention is neither flat nor saturated


def untrained(folder: str | os.PathLike[str], seed: int = 0) -> Checkpoint:
    """Write a tiny GPT-2 with Gaussian weights and a byte tokenizer to a new folder, and read it.

    It has learned nothing, so it is a control, and a way to try the tools without a download.
    """
    rng = np.random.default_rng(check_integer("seed", seed, 0, 2**32))
    path = Path(folder)
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"folder must be new or empty, not {one_line(path)}")
    tokenizers = require("tokenizers", "book")
    weights = {}
    for name, shape in _shapes(_LAYERS, _D, _WORDS, _CONTEXT).items():
        is_gain = "ln_" in name and name.endswith("weight")
        weights[name] = rng.normal(1 if is_gain else 0, _SPREAD, shape).astype(np.float32)
    to_bytes = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    vocabulary = {byte: i for i, byte in enumerate(sorted(to_bytes.alphabet()))}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = to_bytes
    path.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(path / TOKENIZER))
    require("safetensors.numpy", "pretrained").save_file(weights, path / WEIGHTS)
    config = {
        "model_type": "gpt2",
        "n_layer": _LAYERS,
        "n_embd": _D,
        "vocab_size": _WORDS,
        "n_positions": _CONTEXT,
        "n_head": _HEADS,
    }
    (path / CONFIG).write_text(json.dumps(config))
    return read(path)


def _shapes(layers: int, d: int, words: int, context: int) -> dict[str, tuple[int, ...]]:
    """Every tensor of a GPT-2, by name."""
    block = {
        "ln_1": (d,),
        "attn.c_attn": (d, 3 * d),
        "attn.c_proj": (d, d),
        "ln_2": (d,),
        "mlp.c_fc": (d, 4 * d),
        "mlp.c_proj": (4 * d, d),
    }
    parts = {f"h.{i}.{name}": shape for i in range(layers) for name, shape in block.items()}
    shapes: dict[str, tuple[int, ...]] = {"wte.weight": (words, d), "wpe.weight": (context, d)}
    for name, shape in (parts | {"ln_f": (d,)}).items():
        outputs = shape[-1]
        shapes |= {f"{name}.weight": shape, f"{name}.bias": (outputs,)}
    return shapes
