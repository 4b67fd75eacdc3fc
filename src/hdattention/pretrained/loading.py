"""A checkpoint as a model of `transformers`, which is given tensors and sizes but no file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import transformers
from transformers.pytorch_utils import Conv1D

from hdattention.pretrained.layouts import Layout
from hdattention.pretrained.names import CONFIG, one_line
from hdattention.support.errors import InputError

_OLD_ROTARY_SETTINGS = ("rope_theta", "rope_scaling", "rotary_pct", "rotary_emb_base")


def load(layout: Layout, predicts: bool) -> transformers.PreTrainedModel:
    """The model in float32. If it `predicts`, it has its head for the next token."""
    files = layout.files
    tensors = files.state()
    classes: Any = transformers.MODEL_MAPPING
    if predicts:
        classes = transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    try:
        with _quiet():
            config = _config(layout.config)
            model, report = classes[type(config)].from_pretrained(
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

    if report["mismatched_keys"]:
        name, found, shape = min(report["mismatched_keys"])
        raise InputError(
            f"{files}: {name} has shape {tuple(found)}, but {CONFIG} implies {tuple(shape)}"
        )
    # The pooler comes after the last layer, so nothing that is measured needs it.
    missing = [name for name in report["missing_keys"] if not name.startswith("pooler.")]
    if missing:
        raise InputError(f"{files} lacks the tensor {min(missing)}, which {CONFIG} implies")

    model.eval().requires_grad_(False)
    for module in model.modules():
        if isinstance(module, torch.nn.Linear):
            module.forward = partial(_linear, module.weight.T, module.bias)  # type: ignore[method-assign]
        elif isinstance(module, Conv1D):
            module.forward = partial(_linear, module.weight, module.bias)  # type: ignore[method-assign]
    return model


def _config(given: dict[str, Any]) -> transformers.PreTrainedConfig:
    """Only the settings that are the family's own: others can name code or files to load."""
    default = transformers.AutoConfig.for_model(given["model_type"])
    own = set(default.to_dict()) - set(transformers.PreTrainedConfig().to_dict())
    known = own | {*default.attribute_map, *_OLD_ROTARY_SETTINGS}
    settings = {key: value for key, value in given.items() if key in known}
    settings["use_cache"] = False
    return type(default)(**settings)


def _linear(weight: torch.Tensor, bias: torch.Tensor | None, x: torch.Tensor) -> torch.Tensor:
    """x W + b by NumPy's BLAS, which on an AMD processor is 1.4 times as fast as torch's."""
    y = torch.from_numpy(x.numpy() @ weight.numpy())
    return y if bias is None else y.add_(bias)


@contextmanager
def _quiet() -> Iterator[None]:
    """No bar and no report of unused tensors, with the caller's settings put back."""
    logging = transformers.logging
    level = logging.get_verbosity()
    logging.set_verbosity_error()
    # `disable_progress_bar` would also switch the Hub's bars, and forget how they were.
    hook = logging.set_tqdm_hook(_hidden_bar)
    try:
        yield
    finally:
        logging.set_tqdm_hook(hook)
        logging.set_verbosity(level)


def _hidden_bar(bar: Callable[..., object], args: tuple, kwargs: dict[str, Any]) -> object:
    return bar(*args, **kwargs | {"disable": True})
