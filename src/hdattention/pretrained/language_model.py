"""A checkpoint run on text by `transformers`, which is given tensors and sizes but no file."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from hdattention.jobs.cores import cores
from hdattention.pretrained.files import TOKENIZER
from hdattention.pretrained.hub import CONFIG, one_line
from hdattention.pretrained.layouts import Layout
from hdattention.support.errors import InputError, check_integer, require
from hdattention.support.threads import one_thread

MAX_THREADS = 8  # each holds the logits of a passage
MAX_PIECE = 1024  # tokens that are run together for `windows`
OLD_ROTARY_SETTINGS = ("rope_theta", "rope_scaling", "rotary_pct", "rotary_emb_base")


class _Enough(Exception):
    """Ends a pass whose later layers are not needed."""


class LanguageModel:
    """The model in float32. If it `predicts`, it has its head for the next token."""

    def __init__(self, layout: Layout, *, predicts: bool = False) -> None:
        self._layout = layout
        if layout.doubts:
            raise InputError(f"{layout.files} cannot be run. {layout.doubts[0]}")
        if layout.positions != layout.family.positions:  # transformers would ignore the setting
            raise InputError(f"{layout.files} cannot be run with {layout.positions} positions")
        path, tokenizers = layout.files.need(TOKENIZER), require("tokenizers", "book")
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # tokenizers raises nothing narrower
            raise InputError(
                f"{layout.files}: cannot read {TOKENIZER}: {one_line(error)}"
            ) from error
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._torch = require("torch", "book")
        self._model = _load(layout, predicts)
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

    def _ids(self, text: str) -> np.ndarray:
        ids, words = np.array(self._tokenizer.encode(text).ids, int), self._model.config.vocab_size
        check_integer(f"a token from {TOKENIZER}", ids.max(initial=0), 0, words - 1)
        return ids

    def set_queries(self, layer: int, queries: np.ndarray, mean: np.ndarray | None) -> None:
        """Replace the query weights in a layer of a GPT-2: d×d, with the heads side by side.

        With `mean`, the bias changes so that this token keeps its queries.
        """
        projection, d = self._projection(layer), self._layout.d
        weight, bias = projection.weight.numpy()[:, :d], projection.bias.numpy()[:d]
        if layer not in self._trained:
            self._trained[layer] = weight.copy(), bias.copy()
        old_weight, old_bias = self._trained[layer]
        weight[:] = queries
        bias[:] = old_bias if mean is None else old_bias + mean @ (old_weight - weight)

    def losses(self, passages: list[np.ndarray]) -> list[float]:
        """Each passage's mean cross-entropy, in nats, of every token after the first."""

        def loss(passage: np.ndarray) -> float:
            ids = self._torch.from_numpy(passage)
            logits = self._model(ids[None, :-1]).logits[0]
            return float(self._torch.nn.functional.cross_entropy(logits, ids[1:]))

        # A passage keeps to one thread, so that its rounding does not depend on the machine.
        with one_thread(), ThreadPoolExecutor(min(cores(), MAX_THREADS)) as pool:
            losses = list(pool.map(loss, passages))
        self._check_finite(losses)
        return losses

    def inputs(self, passages: list[np.ndarray]) -> list[np.ndarray]:
        """For each layer, the vectors that its queries and keys are made from, a row a token."""
        return [np.vstack(rows) for rows in self._run(passages, range(self._layout.layers))]

    def windows(self, passages: list[str], layer: int, head: int, T: int) -> tuple[np.ndarray, ...]:
        """A head's inputs (n, T, d) and attention (n, T, T) in successive windows of T tokens."""
        longest = min(self._context, MAX_PIECE)
        step = longest - longest % check_integer("tokens", T, 2, longest)
        pieces = [
            ids[start : start + step]
            for ids in map(self._ids, passages)
            for start in range(0, len(ids) - T + 1, step)
        ]
        if not pieces:
            raise InputError(f"text must have a passage of at least {T} tokens")
        torch, heads, count, scores = self._torch, self._layout.heads, itertools.count(), []

        # Here queries and keys have their biases and rotations, whatever the family.
        def watch(_: Any, function: Any, __: Any, args: Any = (), kwargs: Any = None) -> Any:
            attends = function is torch.nn.functional.scaled_dot_product_attention
            if not attends or next(count) % (layer + 1) < layer:
                return function(*args, **kwargs or {})
            rows = (y[0, head * y.shape[1] // heads].double().numpy() for y in args[:2])
            q, k = (_windows(y, T) for y in rows)
            mask = kwargs["attn_mask"]  # which depends on the distance alone
            seen = (
                np.tri(T) if kwargs["is_causal"] else True if mask is None else mask[0, 0, :T, :T]
            )
            scale = kwargs["scale"] or self._layout.p**-0.5
            scores.append(np.where(seen, scale * q @ k.mT, -np.inf))
            raise _Enough

        class Watch(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined]
            __torch_function__ = watch

        with Watch():
            (x,) = self._run(pieces, [layer])
        return np.concatenate([_windows(rows, T) for rows in x]), softmax(
            np.concatenate(scores), axis=-1
        )

    def _run(self, passages: list[np.ndarray], layers: Sequence[int]) -> list[list[np.ndarray]]:
        """The inputs of each of `layers`, on each passage."""
        seen: list[list[np.ndarray]] = [[] for _ in layers]
        hooks = [
            self._projection(layer).register_forward_pre_hook(
                lambda _, given, rows=rows: rows.append(given[0][0].numpy().copy())
            )
            for layer, rows in zip(layers, seen, strict=True)
        ]
        with one_thread():
            for ids in passages:
                with suppress(_Enough):
                    self._model.base_model(self._torch.from_numpy(ids)[None])
        for hook in hooks:
            hook.remove()
        self._check_finite([part for rows in seen for part in rows])
        return seen

    def _check_finite(self, results: list[Any]) -> None:
        if not all(np.isfinite(result).all() for result in results):
            raise InputError(f"{self._layout.files} gives NaN or infinite values when it is run")

    def _projection(self, layer: int) -> Any:
        return self._model.base_model.get_submodule(self._layout.family.module(layer))


def _windows(rows: np.ndarray, T: int) -> np.ndarray:
    """(n, T, ...) from successive rows. Those that fill no window are dropped."""
    return rows[: len(rows) // T * T].reshape(-1, T, rows.shape[1])


def _load(layout: Layout, predicts: bool) -> Any:
    torch, transformers = require("torch", "book"), require("transformers", "book")
    files, tensors = layout.files, layout.files.state()
    classes = transformers.MODEL_FOR_CAUSAL_LM_MAPPING if predicts else transformers.MODEL_MAPPING
    try:
        with _quiet(transformers.logging):
            config = _config(transformers, layout.config)
            model, loading = classes[type(config)].from_pretrained(
                None,
                config=config,
                state_dict=tensors,
                dtype=torch.float32,
                attn_implementation="sdpa",
                ignore_mismatched_sizes=True,  # so that they are listed below
                output_loading_info=True,
            )
    except Exception as error:  # a bad configuration can raise almost any class
        raise InputError(f"{files} cannot be run: {one_line(error)}") from error
    for name, found, shape in sorted(loading["mismatched_keys"]):
        raise InputError(
            f"{files}: {name} has shape {tuple(found)}, but {CONFIG} implies {tuple(shape)}"
        )
    for name in sorted(loading["missing_keys"]):
        if not name.startswith("pooler."):  # it comes after the last layer
            raise InputError(f"{files} lacks the tensor {name}, which {CONFIG} implies")
    model.eval().requires_grad_(False)
    for module in model.modules():
        if isinstance(module, torch.nn.Linear):
            module.forward = partial(_linear, module.weight.T, module.bias)
        elif isinstance(module, transformers.pytorch_utils.Conv1D):
            module.forward = partial(_linear, module.weight, module.bias)
    return model


def _config(transformers: Any, given: dict[str, Any]) -> Any:
    """Only the settings that are the family's own: others can name code or files to load."""
    default = transformers.AutoConfig.for_model(given["model_type"])
    own = set(default.to_dict()) - set(transformers.PreTrainedConfig().to_dict())
    known = own | {*default.attribute_map, *OLD_ROTARY_SETTINGS}
    settings = {key: value for key, value in given.items() if key in known}
    return type(default)(**settings | {"use_cache": False})


def _linear(weight: Any, bias: Any, x: Any) -> Any:
    """x W + b by NumPy's BLAS, which on an AMD processor is 1.4 times as fast as torch's."""
    y = require("torch", "book").from_numpy(x.numpy() @ weight.numpy())
    return y if bias is None else y.add_(bias)


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """No bar and no report of unused tensors, with the caller's settings put back."""
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
