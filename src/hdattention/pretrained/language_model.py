"""A checkpoint run on text. Importing this needs the `book` extra; `running` says so first."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import softmax

from hdattention.jobs.cores import cores
from hdattention.pretrained.layouts import Layout
from hdattention.pretrained.loading import load, plain_torch
from hdattention.pretrained.passages import MAX_PIECE
from hdattention.pretrained.pieces import Cutter
from hdattention.pretrained.watching import Attention, Enough, Watcher, in_windows
from hdattention.support.errors import InputError, check_integer
from hdattention.support.threads import one_thread

MAX_THREADS = 8  # each holds the logits of a piece


class LanguageModel:
    """The model in float32. If it `predicts`, it has its head for the next token."""

    def __init__(self, layout: Layout, *, predicts: bool = False) -> None:
        if layout.doubts:
            raise InputError(f"{layout.files} cannot be run. {layout.doubts[0]}")
        if layout.positions != layout.family.positions:  # transformers would ignore the setting
            raise InputError(f"{layout.files} cannot be run with {layout.positions} positions")
        self._layout = layout
        self._cutter = Cutter(layout.files)
        self._model = load(layout, predicts)
        config = self._model.config
        if predicts and not getattr(config, "is_causal", True):
            raise InputError(f"{layout.files} is not causal, so it sees what it predicts")
        context = config.max_position_embeddings
        if "roberta" in config.model_type:  # it counts positions from after the padding's index
            context -= config.pad_token_id + 1
        self._longest = min(context, MAX_PIECE)
        self._trained: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def rotation(self) -> tuple[float, int]:
        """The base of a rotary model's positions, and how many of a head's columns they turn."""
        frequencies = self._model.base_model.get_buffer("rotary_emb.inv_freq")
        return self._model.config.rope_parameters["rope_theta"], 2 * len(frequencies)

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

    def losses(self, texts: list[str]) -> list[tuple[int, float]]:
        """For each text, how many tokens are predicted, and their total cross-entropy in nats.

        They are all but the first of each piece.
        """

        def loss(pieces: list[np.ndarray]) -> tuple[int, float]:
            count, total = 0, 0.0
            for ids in map(torch.from_numpy, pieces):
                predicted = ids[1:]
                if len(predicted):
                    with plain_torch():
                        (logits,) = self._model(ids[None, :-1]).logits
                        mean = float(torch.nn.functional.cross_entropy(logits, predicted))
                    count += len(predicted)
                    total += len(predicted) * mean
            return count, total

        passages = [self._pieces(text, self._longest) for text in texts]
        # A passage keeps to one thread, so that its rounding does not depend on the machine.
        with one_thread(), ThreadPoolExecutor(min(cores(), MAX_THREADS)) as pool:
            losses = list(pool.map(loss, passages))
        self._check_finite(losses)
        return losses

    def inputs(self, texts: Iterable[str], layers: Sequence[int]) -> Iterator[list[np.ndarray]]:
        """Piece by piece, what each of `layers` makes its queries and keys from, a row a token."""
        for text in texts:
            for ids in self._pieces(text, self._longest):
                seen, _ = self._run(ids, layers)
                yield [seen[layer] for layer in layers]

    def windowed_pieces(self, text: str, T: int) -> list[np.ndarray]:
        """The pieces of a text, cut between windows of T tokens. Each fills at least one."""
        check_integer("tokens", T, 2, self._longest)
        whole_windows = self._longest - self._longest % T
        return [ids for ids in self._pieces(text, whole_windows) if len(ids) >= T]

    def windows(
        self, ids: np.ndarray, places: list[tuple[int, int]], T: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each (layer, head), its inputs (n, T, d) and attention (n, T, T) on one piece."""
        inputs, attention = self._run(ids, {layer for layer, _ in places})
        for layer, head in places:
            labels = softmax(attention[layer].scores(head, T), axis=-1)
            self._check_finite([labels])
            yield in_windows(inputs[layer], T), labels

    def _pieces(self, text: str, length: int) -> list[np.ndarray]:
        return self._cutter.pieces(text, length, self._model.config.vocab_size)

    def _run(
        self, ids: np.ndarray, layers: Collection[int]
    ) -> tuple[dict[int, np.ndarray], dict[int, Attention]]:
        """The inputs and the attention of each of `layers`, from one pass."""
        inputs: dict[int, np.ndarray] = {}
        watcher = Watcher(layers)
        with ExitStack() as hooks:
            for layer in layers:
                keep = partial(_keep_input, inputs, layer)
                hooks.enter_context(self._projection(layer).register_forward_pre_hook(keep))
            with one_thread(), plain_torch(), watcher, suppress(Enough):
                self._model.base_model(torch.from_numpy(ids)[None])
        self._check_finite(list(inputs.values()))
        return inputs, watcher.attention

    def _check_finite(self, results: Sequence[ArrayLike]) -> None:
        if not all(np.isfinite(result).all() for result in results):
            raise InputError(f"{self._layout.files} gives NaN or infinite values when it is run")

    def _projection(self, layer: int) -> torch.nn.Module:
        return self._model.base_model.get_submodule(self._layout.family.module(layer))


def _keep_input(
    kept: dict[int, np.ndarray], layer: int, _: torch.nn.Module, inputs: tuple[torch.Tensor]
) -> None:
    (batch,) = inputs
    kept[layer] = batch[0].numpy().copy()
