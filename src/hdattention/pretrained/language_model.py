"""A GPT-2 checkpoint run on text, with queries that can be replaced.

The forward pass is written out, and tested against `transformers`. That library takes longer to
import than a pass takes to run, and lets a configuration name code to load.
"""

import json
import os
from pathlib import Path

import numpy as np
from scipy.special import logsumexp, softmax

from hdattention.pretrained.checkpoint import Checkpoint, read
from hdattention.pretrained.files import CONFIG, WEIGHTS, Files, one_line
from hdattention.pretrained.layouts import Layout
from hdattention.support.errors import InputError, check_integer, check_number, require

TOKENIZER = "tokenizer.json"
PASSAGES_AT_ONCE, WORDS_AT_ONCE = 4, 2048
STANDARD = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
    "n_inner": None,
}


class LanguageModel:
    """A standard GPT-2 in float32."""

    def __init__(self, files: Files, layout: Layout) -> None:
        config, where = files.json(CONFIG), f"{files}: in {CONFIG},"
        for key, value in STANDARD.items():
            if config.get(key, value) != value:
                raise InputError(
                    f"{where} {key} must be {value} for the model to be run, "
                    f"not {config[key]!r:.60}"
                )
        path, tokenizers = files.need(TOKENIZER), require("tokenizers", "book")
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # tokenizers raises nothing narrower
            raise InputError(f"{files}: cannot read {TOKENIZER}: {one_line(error)}") from error
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._layout = layout
        self._epsilon = check_number(
            f"{where} layer_norm_epsilon", config.get("layer_norm_epsilon", 1e-5), 0, 1, above=True
        )
        self._words, self._context = (
            check_integer(f"{where} {key}", config.get(key, default), 2, 10**7)
            for key, default in [("vocab_size", 50257), ("n_positions", 1024)]
        )
        self._weights = {
            name: files.tensor(layout.prefix + name, shape).astype(np.float32, copy=False)
            for name, shape in _shapes(layout.layers, layout.d, self._words, self._context).items()
        }

    def encode(self, text: str) -> np.ndarray:
        """The tokens of a passage, which must fit the model's context."""
        if not isinstance(text, str):
            raise InputError(f"a passage must be text, not {text!r:.60}")
        ids = np.array(self._tokenizer.encode(text).ids)
        check_integer("the number of tokens in a passage", len(ids), 2, self._context)
        check_integer(f"a token from {TOKENIZER}", ids.max(), 0, self._words - 1)
        return ids

    def set_queries(self, layer: int, queries: np.ndarray) -> None:
        """Replace a layer's query weights, d×d with the heads side by side."""
        self._weights[f"h.{layer}.attn.c_attn.weight"][:, : self._layout.d] = queries

    def losses(self, passages: list[np.ndarray]) -> np.ndarray:
        """Each passage's mean cross-entropy, in nats, of every token after the first."""
        starts = range(0, len(passages), PASSAGES_AT_ONCE)
        return np.concatenate([self._losses(passages[i : i + PASSAGES_AT_ONCE]) for i in starts])

    def _losses(self, passages: list[np.ndarray]) -> list[float]:
        """The passages' tokens are stacked as rows, and meet only in their own attention."""
        words, positions = self._weights["wte.weight"], self._weights["wpe.weight"]
        x = np.vstack([words[ids[:-1]] + positions[: len(ids) - 1] for ids in passages])
        ends = np.cumsum([len(ids) - 1 for ids in passages])[:-1]
        for layer in range(self._layout.layers):
            h = f"h.{layer}."
            fused = self._linear(self._norm(x, h + "ln_1"), h + "attn.c_attn")
            mixed = np.vstack([self._attend(part) for part in np.split(fused, ends)])
            x += self._linear(mixed, h + "attn.c_proj")
            hidden = self._linear(self._norm(x, h + "ln_2"), h + "mlp.c_fc")
            x += self._linear(_gelu(hidden), h + "mlp.c_proj")
        x = self._norm(x, "ln_f")
        blocks = range(0, len(words), WORDS_AT_ONCE)  # all the logits at once would fill memory
        totals = [_log_total(x @ words[i : i + WORDS_AT_ONCE].T) for i in blocks]
        right = np.sum(x * words[np.concatenate([ids[1:] for ids in passages])], axis=1)
        return [float(part.mean()) for part in np.split(logsumexp(totals, axis=0) - right, ends)]

    def _attend(self, fused: np.ndarray) -> np.ndarray:
        tokens, p = len(fused), self._layout.p
        query, key, value = fused.reshape(tokens, 3, -1, p).transpose(1, 2, 0, 3)
        scores = np.where(np.tri(tokens, dtype=bool), query @ key.mT / p**0.5, -np.inf)
        return np.hstack(softmax(scores, axis=-1) @ value)

    def _linear(self, x: np.ndarray, name: str) -> np.ndarray:
        return x @ self._weights[name + ".weight"] + self._weights[name + ".bias"]

    def _norm(self, x: np.ndarray, name: str) -> np.ndarray:
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + self._epsilon)
        return x * self._weights[name + ".weight"] + self._weights[name + ".bias"]


def untrained(folder: str | os.PathLike[str], seed: int = 0) -> Checkpoint:
    """Write a tiny GPT-2 with Gaussian weights and a byte tokenizer to a new folder, and read it.

    It has learned nothing, so it is a control, and a way to try the tools without a download.
    """
    rng = np.random.default_rng(check_integer("seed", seed, 0, 2**32))
    path = Path(folder)
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"folder must be new or empty, not {one_line(path)}")
    tokenizers = require("tokenizers", "book")
    sizes = {"n_layer": 3, "n_embd": 64, "vocab_size": 256, "n_positions": 2048}
    weights = {}
    for name, shape in _shapes(*sizes.values()).items():
        is_gain = "ln_" in name and name.endswith("weight")
        weights[name] = rng.normal(1 if is_gain else 0, 0.15, shape).astype(np.float32)
    to_bytes = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    vocabulary = {byte: i for i, byte in enumerate(sorted(to_bytes.alphabet()))}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = to_bytes
    path.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(path / TOKENIZER))
    require("safetensors.numpy", "pretrained").save_file(weights, path / WEIGHTS)
    (path / CONFIG).write_text(json.dumps(STANDARD | sizes | {"n_head": 4}))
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
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return shapes


def _gelu(x: np.ndarray) -> np.ndarray:
    """x (1 + tanh(√(2/π) (x + 0.044715 x³)))/2, overwriting x a few rows at a time."""
    for rows in np.array_split(x, max(len(x) // 16, 1)):  # small enough to stay in cache
        rows *= 0.5 + 0.5 * np.tanh((2 / np.pi) ** 0.5 * rows * (1 + 0.044715 * rows * rows))
    return x


def _log_total(logits: np.ndarray) -> np.ndarray:
    """log Σ exp of each row, overwriting `logits` to save the copies that scipy makes."""
    top = logits.max(axis=1)
    logits -= top[:, None]
    return top + np.log(np.exp(logits, out=logits).sum(axis=1))
