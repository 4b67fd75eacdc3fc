"""A checkpoint run on text. Importing this needs the `book` extra; `running` says so first."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import softmax
from tokenizers import Tokenizer

from hdattention.jobs.cores import cores
from hdattention.pretrained.layouts import Layout
from hdattention.pretrained.loading import load
from hdattention.pretrained.names import TOKENIZER, one_line
from hdattention.pretrained.passages import MAX_PIECE
from hdattention.support.errors import InputError, check_integer
from hdattention.support.threads import one_thread

MAX_THREADS = 8  # each holds the logits of a passage


class LanguageModel:
    """The model in float32. If it `predicts`, it has its head for the next token."""

    def __init__(self, layout: Layout, *, predicts: bool = False) -> None:
        if layout.doubts:
            raise InputError(f"{layout.files} cannot be run. {layout.doubts[0]}")
        if layout.positions != layout.family.positions:  # transformers would ignore the setting
            raise InputError(f"{layout.files} cannot be run with {layout.positions} positions")
        self._layout = layout
        self._tokenizer = _read_tokenizer(layout)
        self._model = load(layout, predicts)
        config = self._model.config
        self._context = config.max_position_embeddings
        if "roberta" in config.model_type:  # it counts positions from after the padding's index
            self._context -= config.pad_token_id + 1
        self._trained: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def encode(self, text: str) -> np.ndarray:
        """The tokens of a passage, which must fit the model's context."""
        ids = self._ids(text)
        check_integer("the number of tokens in a passage", len(ids), 2, self._context)
        return ids

    def set_queries(self, layer: int, queries: np.ndarray, mean: np.ndarray | None) -> None:
        """Replace the query weights in a layer of a GPT-2: d×d, with the heads side by side.

        With `mean`, the bias changes so that this token keeps its queries.
        """
        projection, d = self._projection(layer), self._layout.d
        # The queries are the first d of its 3d outputs. These arrays are views of the tensors.
        weight = projection.get_parameter("weight").numpy()[:, :d]
        bias = projection.get_parameter("bias").numpy()[:d]
        if layer not in self._trained:
            self._trained[layer] = weight.copy(), bias.copy()
        old_weight, old_bias = self._trained[layer]
        weight[:] = queries
        bias[:] = old_bias if mean is None else old_bias + mean @ (old_weight - weight)

    def losses(self, passages: list[np.ndarray]) -> list[float]:
        """Each passage's mean cross-entropy, in nats, of every token after the first."""

        def loss(passage: np.ndarray) -> float:
            ids = torch.from_numpy(passage)
            logits = self._model(ids[None, :-1]).logits[0]
            return float(torch.nn.functional.cross_entropy(logits, ids[1:]))

        # A passage keeps to one thread, so that its rounding does not depend on the machine.
        with one_thread(), ThreadPoolExecutor(min(cores(), MAX_THREADS)) as pool:
            losses = list(pool.map(loss, passages))
        self._check_finite(losses)
        return losses

    def inputs(self, passages: list[np.ndarray]) -> list[np.ndarray]:
        """For each layer, the vectors that its queries and keys are made from, a row a token."""
        return [np.vstack(rows) for rows in self._run(passages, range(self._layout.layers))]

    def windows(
        self, passages: list[str], layer: int, head: int, T: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """A head's inputs (n, T, d) and attention (n, T, T) in successive windows of T tokens."""
        longest = min(self._context, MAX_PIECE)
        check_integer("tokens", T, 2, longest)
        step = longest - longest % T  # whole windows
        pieces = [
            ids[start : start + step]
            for ids in map(self._ids, passages)
            for start in range(0, len(ids) - T + 1, step)
        ]
        if not pieces:
            raise InputError(f"text must have a passage of at least {T} tokens")
        watcher = _ScoreWatcher(self._layout, layer, head, T)
        with watcher:
            (inputs,) = self._run(pieces, [layer])
        x = np.concatenate([_in_windows(rows, T) for rows in inputs])
        return x, softmax(np.concatenate(watcher.scores), axis=-1)

    def _ids(self, text: str) -> np.ndarray:
        ids = np.array(self._tokenizer.encode(text).ids, int)
        words = self._model.config.vocab_size
        check_integer(f"a token from {TOKENIZER}", ids.max(initial=0), 0, words - 1)
        return ids

    def _run(self, passages: list[np.ndarray], layers: Sequence[int]) -> list[list[np.ndarray]]:
        """The inputs of each of `layers`, on each passage."""
        seen: list[list[np.ndarray]] = [[] for _ in layers]
        hooks = [
            self._projection(layer).register_forward_pre_hook(partial(_keep_input, kept))
            for layer, kept in zip(layers, seen, strict=True)
        ]
        with one_thread():
            for ids in passages:
                with suppress(_Enough):
                    self._model.base_model(torch.from_numpy(ids)[None])
        for hook in hooks:
            hook.remove()
        for kept in seen:
            self._check_finite(kept)
        return seen

    def _check_finite(self, results: Sequence[ArrayLike]) -> None:
        if not all(np.isfinite(result).all() for result in results):
            raise InputError(f"{self._layout.files} gives NaN or infinite values when it is run")

    def _projection(self, layer: int) -> torch.nn.Module:
        return self._model.base_model.get_submodule(self._layout.family.module(layer))


class _Enough(Exception):
    """Ends a pass whose later layers are not needed."""


class _ScoreWatcher(torch.overrides.TorchFunctionMode):
    """Keeps one head's `scores` within windows, from the call of torch's attention in its layer.

    There the queries and keys have their biases and rotations, whatever the family.
    """

    def __init__(self, layout: Layout, layer: int, head: int, T: int) -> None:
        super().__init__()
        self._layout, self._layer, self._head, self._T = layout, layer, head, T
        self._layers_passed = 0
        self.scores: list[np.ndarray] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.nn.functional.scaled_dot_product_attention:
            if self._layers_passed == self._layer:
                self.scores.append(self._scores(args[0], args[1], kwargs))
                self._layers_passed = 0  # for the next piece of text
                raise _Enough
            self._layers_passed += 1
        return func(*args, **kwargs)

    def _scores(self, query: torch.Tensor, key: torch.Tensor, options: dict) -> np.ndarray:
        T, mask = self._T, options["attn_mask"]
        if options["is_causal"]:
            visible = np.tri(T, dtype=bool)
        elif mask is None:
            visible = np.ones((T, T), bool)
        else:  # it depends on the distance alone, so the first window's serves for all
            visible = mask[0, 0, :T, :T].numpy()
        scale = options["scale"] or self._layout.p**-0.5
        scores = scale * self._own_windows(query) @ self._own_windows(key).mT
        return np.where(visible, scores, -np.inf)

    def _own_windows(self, vectors: torch.Tensor) -> np.ndarray:
        """(n, T, p) from (1, heads, tokens, p), where several heads may share a key."""
        own = self._head * vectors.shape[1] // self._layout.heads
        return _in_windows(vectors[0, own].double().numpy(), self._T)


def _read_tokenizer(layout: Layout) -> Tokenizer:
    path = layout.files.need(TOKENIZER)
    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # tokenizers raises nothing narrower
        raise InputError(f"{layout.files}: cannot read {TOKENIZER}: {one_line(error)}") from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def _keep_input(kept: list[np.ndarray], _: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
    (batch,) = inputs
    kept.append(batch[0].numpy().copy())


def _in_windows(rows: np.ndarray, T: int) -> np.ndarray:
    """(n, T, ...) from successive rows. Those that fill no window are dropped."""
    n = len(rows) // T
    return rows[: n * T].reshape(n, T, rows.shape[1])
