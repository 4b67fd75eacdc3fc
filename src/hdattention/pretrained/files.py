"""The files of a checkpoint, in a folder or on the Hugging Face Hub: JSON and safetensors only."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hdattention.support.errors import InputError, require

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
FLOATS = ("F64", "F32", "F16", "BF16")
MAX_JSON_BYTES = 50_000_000
HUB_TIMEOUT = 8.0
SHARD_NAME = re.compile(r"\w[\w .+-]{0,200}\.safetensors")
HUB_NAME = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)


class UnavailableError(InputError):
    """A model is neither on this machine nor to be had from the Hub."""


def one_line(value: object) -> str:
    """Text from a file or a server, cut to one short printable line."""
    return " ".join("".join(c if c.isprintable() else " " for c in str(value)).split())[:200]


class Files:
    """One model's files. Each is downloaded when first asked for, all from the same commit."""

    def __init__(self, model: str | os.PathLike[str], revision: str | None = None) -> None:
        given = os.fspath(model) if isinstance(model, str | os.PathLike) else ""
        if not given:
            raise InputError(f"model must be a folder or a Hugging Face name, not {model!r:.60}")
        self.name = one_line(given)
        self.revision: str | None = None
        self._folder: Path | None = None
        self._offline: str | None = None  # why the Hub cannot be asked
        path = os.path.expanduser(given)
        if os.path.isdir(path):
            if revision is not None:
                raise InputError(f"revision applies to a Hugging Face name, not the folder {self}")
            self._folder = Path(path).resolve()
        elif os.path.exists(path):
            raise InputError(f"{self} is a file: give the folder that holds {CONFIG}")
        elif isinstance(model, str) and HUB_NAME.fullmatch(given):
            self._pin(revision or "main")
        else:
            raise InputError(f"{self} is not a folder, nor a Hugging Face name like owner/model")

    def __str__(self) -> str:
        return self.name

    def find(self, filename: str) -> Path | None:
        """The local path of one of the model's files, or None if there is no such file."""
        if self._folder is not None:
            path = self._folder / filename
            return path if os.path.isfile(path) else None
        hub = require("huggingface_hub", "pretrained")
        cached = hub.try_to_load_from_cache(self.name, filename, revision=self.revision)
        if isinstance(cached, str):
            return Path(cached)
        if self._offline:
            return None
        try:
            return Path(hub.hf_hub_download(self.name, filename, revision=self.revision))
        except Exception as error:  # the client's errors share no base class across its versions
            if _status(error) == 404:
                return None
            raise UnavailableError(f"{self}: cannot download {filename}: {_why(error)}") from error

    def need(self, filename: str) -> Path:
        """The local path of a file that must exist."""
        path = self.find(filename)
        if path is None:
            raise self._missing(f"has no {filename}")
        return path

    def json(self, filename: str) -> dict[str, Any]:
        """The object in one of the model's JSON files."""
        path = self.need(filename)
        try:
            if path.stat().st_size > MAX_JSON_BYTES:
                raise ValueError(f"it is larger than {MAX_JSON_BYTES:,} bytes")
            content = json.loads(path.read_bytes())
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"{self}: cannot read {filename}: {one_line(error)}") from error
        if not isinstance(content, dict):
            raise InputError(f"{self}: {filename} must hold a JSON object")
        return content

    @cached_property
    def shards(self) -> dict[str, str]:
        """The file that holds each tensor, by the tensor's name."""
        if self.find(WEIGHTS):
            with self._open(WEIGHTS) as file:
                return dict.fromkeys(file.keys(), WEIGHTS)
        if not self.find(INDEX):
            raise self._missing(
                f"has no {WEIGHTS} or {INDEX}; pickled weights (pytorch_model.bin) can run code "
                "and are never loaded, so convert them to safetensors"
            )
        shards = self.json(INDEX).get("weight_map")
        if not isinstance(shards, dict):
            raise InputError(f"{self}: {INDEX} has no weight_map from tensors to files")
        for shard in shards.values():
            if not (isinstance(shard, str) and SHARD_NAME.fullmatch(shard)):
                raise InputError(
                    f"{self}: {INDEX} may only name .safetensors files in its own folder, "
                    f"not {shard!r:.80}"
                )
        return shards

    def tensor(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        """One finite tensor of the expected shape, in float32 or wider. No other is read."""
        if name not in self.shards:
            raise InputError(f"{self} lacks the tensor {one_line(name)}, which {CONFIG} implies")
        with self._open(self.shards[name]) as file:
            header = file.get_slice(name)
            dtype, found = header.get_dtype(), tuple(header.get_shape())
            fits = dtype in FLOATS and found == shape
            values = file.get_tensor(name) if fits else None
        label = f"{self}: {one_line(name)}"
        if dtype not in FLOATS:
            raise InputError(
                f"{label} must be one of {', '.join(FLOATS)}, not {dtype}; "
                "quantised weights are not read"
            )
        if values is None:
            raise InputError(f"{label} has shape {found}, but {CONFIG} implies {shape}")
        values = values.astype(np.float64 if dtype == "F64" else np.float32, copy=False)
        if not np.isfinite(values).all():
            raise InputError(f"{label} holds NaN or infinite values")
        return values

    @contextmanager
    def _open(self, filename: str) -> Iterator[Any]:
        # Opened anew for each tensor: pages of a mapped file count as memory until it is closed.
        safetensors = require("safetensors", "pretrained")
        require("ml_dtypes", "pretrained")  # teaches NumPy bfloat16
        path = self.need(filename)
        try:
            with safetensors.safe_open(path, framework="numpy") as file:
                yield file
        except (safetensors.SafetensorError, OSError) as error:
            raise InputError(
                f"{self}: {filename} is damaged or unreadable: {one_line(error)}"
            ) from error

    def _pin(self, revision: str) -> None:
        """Turn a branch or tag into a commit, from the Hub or else from the local cache."""
        hub = require("huggingface_hub", "pretrained")
        if not (isinstance(revision, str) and re.fullmatch(r"\w[\w./-]{0,200}", revision)):
            raise InputError(f"revision must be a branch, tag or commit, not {revision!r:.60}")
        try:
            # One request without retries: a download would keep trying for minutes.
            url = hub.hf_hub_url(self.name, CONFIG, revision=revision)
            hub.get_hf_file_metadata(url, timeout=HUB_TIMEOUT)
            config = hub.hf_hub_download(self.name, CONFIG, revision=revision)
        except hub.errors.HFValidationError as error:
            raise InputError(f"{self} is not a folder, nor a valid Hugging Face name") from error
        except Exception as error:
            self._offline = _why(error)
            config = hub.try_to_load_from_cache(self.name, CONFIG, revision=revision)
            if not isinstance(config, str):
                raise UnavailableError(
                    f"{self} (revision {revision}) is not a folder or a downloaded model, "
                    f"and {self._offline}"
                ) from error
        self.revision = Path(config).parent.name  # the cache has a folder for each commit

    def _missing(self, what: str) -> InputError:
        if self._offline:
            return UnavailableError(f"{self} is only partly downloaded, and {self._offline}")
        return InputError(f"{self} {what}")


def _status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _why(error: Exception) -> str:
    status = _status(error)
    if status in (401, 403, 404):
        return f"the Hugging Face Hub has no such model, or does not give it out (HTTP {status})"
    if status is not None:
        return f"the Hugging Face Hub answered with HTTP {status}"
    if type(error).__name__ == "OfflineModeIsEnabled":
        return "HF_HUB_OFFLINE forbids downloads"
    if isinstance(error, OSError) and error.filename:
        return one_line(error)  # a full or read-only cache, not the network
    return f"the Hugging Face Hub cannot be reached ({type(error).__name__})"
