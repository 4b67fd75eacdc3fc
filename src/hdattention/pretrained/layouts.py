"""A model's attention as its files describe it, and what in them makes it other than plain."""

from typing import Any

import numpy as np

from hdattention.pretrained.families import FAMILIES
from hdattention.pretrained.files import Files
from hdattention.pretrained.names import CONFIG, one_line
from hdattention.support.caveats import CaveatWarning
from hdattention.support.errors import InputError, check_choice, check_integer
from hdattention.support.notices import warn

# Well above the sizes of the families' models, so that only a damaged configuration meets them.
MAX_LAYERS = 1024
MAX_HEADS = 1024
MAX_D = 65536
MAX_P = 1024
MAX_VOCABULARY = 10**7
QUANTISED = ("quantization_config", "quantization", "compression_config")
PLAIN = "The product leaves out biases and the gain of the norm before the layer."


class Layout:
    """The sizes of a model's attention, its `caveats`, and the `prefix` of its tensors' names.

    Whatever the configuration rules out is refused before any weights are downloaded. `doubts` are
    those caveats that say that the model may not be of the family that it names.
    """

    def __init__(self, files: Files) -> None:
        self.files, self.config = files, files.json(CONFIG)
        self.name, self.revision = files.name, files.revision
        self._where = f"{files}: in {CONFIG},"
        kind = check_choice(f"{self._where} model_type", self.config.get("model_type"), FAMILIES)
        self.family = FAMILIES[kind]
        self.family_name = self.family.name
        _refuse_compressed(files, self.config)
        self._read_sizes()
        self.prefix = self._find_prefix()
        named = self.config.get("position_embedding_type")
        self.positions = one_line(named or self.family.positions)
        self.doubts = self._doubts()
        self.caveats: tuple[str, ...] = (PLAIN, *self._left_out(), *self.doubts)
        for doubt in self.doubts:
            warn(f"{files}: {doubt}", CaveatWarning)

    def factors(self, layer: int) -> tuple[np.ndarray, np.ndarray]:
        """A layer's W_Q, shape (heads, d, p), and W_K, shape (key_heads, d, p)."""

        def read(which: int, shape: tuple[int, int]) -> np.ndarray:
            name = f"{self.prefix}{self.family.module(layer, which)}.weight"
            return self.files.tensor(name, shape)

        query, key = self.family.unpack(read, self.heads, self.key_heads, self.d, self.p)
        return query.reshape(-1, self.p, self.d).mT, key.reshape(-1, self.p, self.d).mT

    def identity(self) -> str:
        return self.files.identity()

    def embeddings(self) -> np.ndarray:
        """The table of token embeddings, a row a token."""
        shape = (self._size("vocab_size", MAX_VOCABULARY), self.d)
        return self.files.tensor(f"{self.prefix}{self.family.embeddings}", shape)

    def rotary_caveats(self) -> tuple[str, ...]:
        """What a base alone does not say about the model's rotary positions."""
        # Older configurations have rope_scaling, and the oldest of those have type.
        settings = self.config.get("rope_scaling") or self.config.get("rope_parameters")
        if not isinstance(settings, dict):
            return ()
        kind = settings.get("rope_type", settings.get("type"))
        if kind in (None, "default"):
            return ()
        return (
            f"The model's rotary frequencies are scaled ({one_line(kind)}), so plain rotary "
            "positions with its base do not give its attention exactly.",
        )

    def _size(self, key: str, high: int, default: int | None = None) -> int:
        if key not in self.config:
            key = self.family.spelling.get(key, key)
        value = default if self.config.get(key) is None else self.config[key]
        return check_integer(f"{self._where} {key}", value, 1, high)

    def _read_sizes(self) -> None:
        self.layers = self._size("num_hidden_layers", MAX_LAYERS)
        heads = self._size("num_attention_heads", MAX_HEADS)
        self.heads = self.key_heads = heads
        self.d = self._size("hidden_size", MAX_D)
        self.p = self.d // heads
        if self.family.free_sizes:
            keys = self._size("num_key_value_heads", heads, default=heads)
            self.key_heads = keys
            self.p = self._size("head_dim", MAX_P, default=self.p)
            if heads % keys:
                raise InputError(f"{self._where} {heads} heads cannot share {keys} keys evenly")
        elif self.d % heads:
            raise InputError(f"{self._where} {heads} heads do not divide the dimension {self.d}")
        check_integer(f"{self._where} the width of a head", self.p, 1, MAX_P)

    def _find_prefix(self) -> str:
        files, module = self.files, self.family.module(0)
        first = f"{module}.weight"
        # Packed weights and scales sit beside the weight, whether or not config.json says so.
        for name in files.shards:
            _, inside, part = f".{name}".partition(f".{module}.")
            if inside and part not in ("weight", "bias"):
                raise InputError(
                    f"{files} has the tensor {one_line(name)}, so its weights are quantised or "
                    "have an adapter: save them as plain floating-point weights first"
                )
        found = [name for name in files.shards if f".{name}".endswith(f".{first}")]
        if not found:
            raise InputError(
                f"{files} is not in the {self.family.name} layout: no tensor's name ends in {first}"
            )
        if len(found) > 1:
            raise InputError(f"{files} holds more than one model: {one_line(', '.join(found))}")
        return found[0].removesuffix(first)

    def _left_out(self) -> list[str]:
        """The known parts of this model's scores that W_Q W_Kᵀ does not give."""
        caveats = []
        if self.positions in ("rotary", "rope"):
            caveats.append("With rotary embeddings the product gives the scores at offset 0 only.")
            caveats += self.rotary_caveats()
        elif self.positions != "absolute":
            caveats.append(
                f"Positions enter the scores directly ({self.positions}), "
                "and the product leaves that term out."
            )
        if self.config.get("add_cross_attention"):
            caveats.append("The heads of cross-attention are left out.")
        return caveats

    def _doubts(self) -> list[str]:
        doubts = []
        if self.config.get("auto_map"):
            doubts.append(
                "The model names code of its own (auto_map), which is not run. Its scores may "
                f"differ from those of a plain {self.family.name}."
            )
        if self.config.get("configuration_files"):
            doubts.append(
                f"Its {CONFIG} names others to take its place (configuration_files), which are "
                "not read."
            )
        block = self.prefix + self.family.block.format(0)
        names = [name.removeprefix(block) for name in self.files.shards if name.startswith(block)]
        known = {*self.family.projections, *self.family.others}
        unknown = sorted({name.split(".")[0] for name in names} - known)
        if unknown:
            doubts.append(
                f"Its attention also holds {one_line(', '.join(unknown))}, which a plain "
                f"{self.family.name} lacks and the product leaves out."
            )
        return doubts


def _refuse_compressed(files: Files, config: dict[str, Any]) -> None:
    for key in QUANTISED:
        settings = config.get(key)
        if settings:
            method = settings.get("quant_method") if isinstance(settings, dict) else None
            raise InputError(
                f"{files} is quantised ({one_line(method or key)}), so the numbers in its files "
                "need not be its weights: use the model from before quantisation"
            )
    pruned = config.get("pruned_heads")
    if isinstance(pruned, dict):  # it may list layers that have lost no head
        pruned = any(pruned.values())
    if pruned:
        raise InputError(
            f"{files} has pruned heads (pruned_heads in {CONFIG}), so its layers differ in size: "
            "give each layer's weights to pretrained.from_arrays"
        )
