"""A GPT-2 checkpoint run on text, with queries that can be replaced. The only user of torch."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from hdattention.errors import InputError, check_integer, require
from hdattention.pretrained.checkpoint import Checkpoint, read
from hdattention.pretrained.files import CONFIG, WEIGHTS, Files, one_line
from hdattention.pretrained.layouts import Layout

TOKENIZER = "tokenizer.json"
BATCH, WORDS = 4, 4096
# The settings that change what GPT-2 computes. Others can name code or files to load.
SETTINGS = (
    "activation_function",
    "layer_norm_epsilon",
    "n_inner",
    "n_positions",
    "scale_attn_by_inverse_layer_idx",
    "scale_attn_weights",
    "vocab_size",
)


class LanguageModel:
    """The `transformers` GPT-2, filled with the tensors that `Files` has checked."""

    def __init__(self, files: Files, layout: Layout) -> None:
        config = files.json(CONFIG)
        if layout.family != "gpt2" or not config.get("tie_word_embeddings", True):
            raise InputError(f"{files} must be a GPT-2 model with tied embeddings to be truncated")
        path = files.need(TOKENIZER)
        tokenizers = require("tokenizers", "book")
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # tokenizers raises nothing narrower
            raise InputError(f"{files}: cannot read {TOKENIZER}: {one_line(error)}") from error
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._torch = require("torch", "book")
        settings = {key: config[key] for key in SETTINGS if key in config}
        self._model = _empty_gpt2(
            n_embd=layout.d, n_head=layout.heads, n_layer=layout.layers, **settings
        )
        weights = {
            name: self._torch.tensor(files.tensor(layout.prefix + name, tuple(slot.shape))).float()
            for name, slot in self._model.state_dict().items()
        }
        self._model.load_state_dict(weights, assign=True)
        self._model.eval().requires_grad_(False)

    def encode(self, text: str) -> list[int]:
        """The tokens of a passage, which must fit the model's context."""
        if not isinstance(text, str):
            raise InputError(f"a passage must be text, not {text!r:.60}")
        ids = self._tokenizer.encode(text).ids
        check_integer("the tokens in a passage", len(ids), 2, self._model.config.n_positions)
        return list(ids)

    def set_queries(self, layer: int, queries: np.ndarray) -> None:
        """Replace a layer's query weights, d×d with the heads side by side."""
        weight = self._model.h[layer].attn.c_attn.weight
        weight[:, : queries.shape[1]] = self._torch.from_numpy(queries)

    def losses(self, passages: list[list[int]]) -> np.ndarray:
        """Each passage's mean cross-entropy, in nats, of every token after the first."""
        torch, losses = self._torch, []
        for start in range(0, len(passages), BATCH):
            batch = [torch.tensor(ids) for ids in passages[start : start + BATCH]]
            lengths = [len(ids) - 1 for ids in batch]
            # No mask is needed: a causal model never looks at the padding on its right.
            padded = torch.nn.utils.rnn.pad_sequence([ids[:-1] for ids in batch], batch_first=True)
            states = self._model(padded, use_cache=False).last_hidden_state
            states = torch.cat([row[:n] for row, n in zip(states, lengths, strict=True)])
            each = self._cross_entropy(states, torch.cat([ids[1:] for ids in batch]))
            losses += [float(part.mean()) for part in each.split(lengths)]
        return np.array(losses)

    def _cross_entropy(self, states: Any, labels: Any) -> Any:
        """Taken over the vocabulary in blocks, since all the logits at once would fill memory."""
        words = self._model.wte.weight
        blocks = [(states @ block.T).logsumexp(dim=1) for block in words.split(WORDS)]
        return self._torch.stack(blocks).logsumexp(dim=0) - (states * words[labels]).sum(dim=1)


def untrained(folder: str | os.PathLike[str], seed: int = 0) -> Checkpoint:
    """Write a tiny GPT-2 with Gaussian weights and a byte tokenizer to a new folder, and read it.

    It has learned nothing, so it is a control, and a way to try the tools without a download.
    """
    rng = np.random.default_rng(check_integer("seed", seed, 0, 2**32))
    path = Path(folder)
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"folder must be new or empty, not {one_line(path)}")
    tokenizers = require("tokenizers", "book")
    sizes = {"n_embd": 64, "n_head": 4, "n_layer": 3, "n_positions": 2048, "vocab_size": 256}
    weights = {
        name: rng.normal(0, 0.15, tuple(slot.shape)).astype(np.float32)
        for name, slot in _empty_gpt2(**sizes).state_dict().items()
    }
    for name in weights:
        if "ln_" in name and name.endswith("weight"):
            weights[name] += 1
    to_bytes = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    vocabulary = {byte: i for i, byte in enumerate(sorted(to_bytes.alphabet()))}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = to_bytes
    path.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(path / TOKENIZER))
    require("safetensors.numpy", "pretrained").save_file(weights, path / WEIGHTS)
    (path / CONFIG).write_text(json.dumps({"model_type": "gpt2"} | sizes))
    return read(path)


def _empty_gpt2(**settings: Any) -> Any:
    """The architecture with no memory behind its weights."""
    torch, transformers = require("torch", "book"), require("transformers", "book")
    config = transformers.GPT2Config(bos_token_id=0, eos_token_id=0, **settings)
    config._attn_implementation = "sdpa"
    gpt2 = transformers.GPT2Model  # imported on first use, which must not be on the meta device
    with torch.device("meta"):
        return gpt2(config)
