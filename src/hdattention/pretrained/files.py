"""The files of a checkpoint, in a folder or on the Hugging Face Hub: JSON and safetensors only."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hdattention.pretrained.hub import Repository
from hdattention.pretrained.names import ADAPTER, CONFIG, INDEX, TOKENIZER, WEIGHTS, one_line
from hdattention.support.errors import InputError, require

if TYPE_CHECKING:
    import torch

FLOATS = ("F64", "F32", "F16", "BF16")
MAX_JSON_BYTES = 50_000_000  # far above any index, and small enough to parse at once
_FLOAT_BYTES = 4
LFS_POINTER = b"version https://git-lfs"
SHARD_NAME = re.compile(r"\w[\w .+-]{0,200}\.safetensors")
INDEX_NAME = re.compile(SHARD_NAME.pattern + r"\.index\.json")
# owner/model or model, each of at most the 96 characters that the Hub allows
HUB_NAME = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)


class Files:
    """One model's files. Each is downloaded when first asked for, all from the same commit."""

    def __init__(self, model: str | os.PathLike[str], revision: str | None = None) -> None:
        given = os.fspath(model) if isinstance(model, str | os.PathLike) else ""
        if not given:
            raise InputError(f"model must be a folder or a Hugging Face name, not {model!r:.60}")
        self.name = one_line(given)
        self.revision: str | None = None
        self._hub: Repository | None = None
        path = os.path.expanduser(given)
        if os.path.isdir(path):
            if revision is not None:
                raise InputError(f"revision applies to a Hugging Face name, not the folder {self}")
            self._folder = Path(path).resolve()
        elif os.path.exists(path):
            raise InputError(f"{self} is a file: give the folder that holds {CONFIG}")
        elif isinstance(model, str) and HUB_NAME.fullmatch(given):
            self._hub = Repository(given, revision or "main")
            self.revision = self._hub.commit
        else:
            raise InputError(f"{self} is not a folder, nor a Hugging Face name like owner/model")

    def __str__(self) -> str:
        return self.name

    def find(self, filename: str) -> Path | None:
        """The local path of one of the model's files, or None if there is no such file."""
        if self._hub is not None:
            return self._hub.find(filename)
        path = self._folder / filename
        return path if os.path.isfile(path) else None

    def need(self, filename: str) -> Path:
        """The local path of a file that must exist."""
        path = self.find(filename)
        if path is None:
            raise InputError(f"{self} has no {filename}")
        with suppress(OSError), path.open("rb") as file:  # its reader reports an unreadable one
            if file.read(len(LFS_POINTER)) == LFS_POINTER:
                raise InputError(
                    f"{self}: {filename} is only a Git LFS pointer: install Git LFS, "
                    "and run `git lfs pull` in the folder"
                )
        return path

    def identity(self) -> str:
        """Text that changes whenever the model does: its commit, or a hash of a folder's files."""
        if self._hub is not None:
            return f"{self.name}@{self.revision}"
        digest = hashlib.sha256()
        for filename in sorted({CONFIG, TOKENIZER, self._listing, *self.shards.values()}):
            path = self.find(filename)
            if path is not None:
                with path.open("rb") as file:
                    digest.update(filename.encode() + hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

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
        listing = self._listing
        if SHARD_NAME.fullmatch(listing):
            with self._open(listing) as file:
                return dict.fromkeys(file.keys(), listing)
        shards = self.json(listing).get("weight_map")
        if not isinstance(shards, dict):
            raise InputError(f"{self}: {listing} has no weight_map from tensors to files")
        for shard in shards.values():
            if not (isinstance(shard, str) and SHARD_NAME.fullmatch(shard)):
                raise InputError(
                    f"{self}: {listing} may only name .safetensors files in its own folder, "
                    f"not {shard!r:.80}"
                )
        return shards

    @cached_property
    def _listing(self) -> str:
        """The file that transformers would start from: the weights themselves, or their index."""
        named = self.json(CONFIG).get("transformers_weights")
        if named is None:
            candidates = [WEIGHTS, INDEX]
        elif isinstance(named, str) and any(n.fullmatch(named) for n in (SHARD_NAME, INDEX_NAME)):
            candidates = [named]
        else:
            raise InputError(
                f"{self}: in {CONFIG}, transformers_weights may only name a .safetensors file or "
                f"index in its own folder, not {named!r:.80}"
            )
        # A model that is already here needs no network, which alone could say what else it has.
        here = [name for name in candidates if self._is_here(name)]
        if self._is_here(ADAPTER) or (not here and self.find(ADAPTER)):
            raise InputError(
                f"{self} has an adapter ({ADAPTER}), so its files' weights are not those that "
                "run: merge it into them first"
            )
        for name in here or candidates:
            if self.find(name):
                return name
        raise InputError(
            f"{self} has no {' or '.join(candidates)}; pickled weights (pytorch_model.bin) can run "
            "code and are never loaded, so convert them to safetensors"
        )

    def _is_here(self, filename: str) -> bool:
        if self._hub is not None:
            return self._hub.has_cached(filename)
        return self.find(filename) is not None

    def tensor(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        """One finite tensor of the expected shape, in float32 or wider. No other is read."""
        if name not in self.shards:
            raise InputError(f"{self} lacks the tensor {one_line(name)}, which {CONFIG} implies")
        label = f"{self}: {one_line(name)}"
        with self._open(self.shards[name]) as file:
            header = file.get_slice(name)
            dtype, found = header.get_dtype(), tuple(header.get_shape())
            if dtype not in FLOATS:
                raise InputError(
                    f"{label} must be one of {', '.join(FLOATS)}, not {dtype}; "
                    "quantised weights are not read"
                )
            if found != shape:
                raise InputError(f"{label} has shape {found}, but {CONFIG} implies {shape}")
            values = file.get_tensor(name)
        values = values.astype(np.float64 if dtype == "F64" else np.float32, copy=False)
        if not np.isfinite(values).all():
            raise InputError(f"{label} holds NaN or infinite values")
        return values

    def state(self) -> dict[str, "torch.Tensor"]:
        """Every tensor for torch, mapped from its file. Changing one leaves the file as it is."""
        state: dict[str, torch.Tensor] = {}
        for filename in sorted(set(self.shards.values())):
            with self._open(filename, "pt") as file:
                state |= {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        # An older file's numbers can start at any byte, and BLAS would copy them at every use.
        return {name: t.clone() if t.data_ptr() % _FLOAT_BYTES else t for name, t in state.items()}

    @contextmanager
    def _open(self, filename: str, framework: str = "numpy") -> Iterator[Any]:
        # Opened anew for each tensor: pages of a mapped file count as memory until it is closed.
        safetensors = require("safetensors", "pretrained")
        require("ml_dtypes", "pretrained")  # teaches NumPy bfloat16
        path = self.need(filename)
        try:
            with safetensors.safe_open(path, framework=framework) as file:
                yield file
        except (safetensors.SafetensorError, OSError) as error:
            raise InputError(
                f"{self}: {filename} is damaged or unreadable: {one_line(error)}"
            ) from error
