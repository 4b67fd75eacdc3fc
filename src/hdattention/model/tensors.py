"""Names for torch's tensors in annotations. Torch is optional, so its own types are not used."""

from typing import Any, TypeAlias

Tensor: TypeAlias = Any
ArrayOrTensor: TypeAlias = Any
