"""A checkpoint as a model of `transformers`, which reads its configuration but no other file."""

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

# A configuration also says how its model was last run. That changes no number, but it can name
# kernels to fetch, or ask for outputs and lengths that do not suit here.
_HOW_TO_RUN = {
    "chunk_size_feed_forward": 0,
    "fusion_config": None,
    "output_attentions": False,
    "output_hidden_states": False,
    "return_dict": True,
    "use_cache": False,
}


def load(layout: Layout, predicts: bool) -> transformers.PreTrainedModel:
    """The model in float32. If it `predicts`, it has its head for the next token."""
    files = layout.files
    with plain_torch():
        tensors = files.state()
    classes: Any = transformers.MODEL_MAPPING
    if predicts:
        classes = transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    try:
        # A pooler that the files lack is drawn at random, which must not move the caller's seed.
        with _quiet(), plain_torch(), torch.random.fork_rng(devices=[]):
            config = transformers.AutoConfig.from_pretrained(
                files.need(CONFIG), trust_remote_code=False
            )
            config.update(_HOW_TO_RUN)
            model, report = classes[type(config)].from_pretrained(
                None,
                config=config,
                state_dict=tensors,
                dtype=torch.float32,
                attn_implementation="sdpa",
                experts_implementation="eager",
                use_kernels=False,  # they would come from the Hub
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


@contextmanager
def plain_torch() -> Iterator[None]:
    """Full precision on the CPU, whatever autocast and default device the caller has."""
    with torch.autocast("cpu", enabled=False), torch.device("cpu"):
        yield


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
