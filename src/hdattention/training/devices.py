"""Where the large products are computed. Everything else stays in NumPy, in float64."""

import numpy as np

from hdattention.model.tensors import ArrayOrTensor
from hdattention.support.arrays import Array
from hdattention.support.errors import require


class Device:
    """NumPy, in this precision."""

    is_numpy = True

    def __init__(self, dtype: type[np.floating] = np.float32) -> None:
        self.dtype = dtype

    def hold(self, x: Array) -> ArrayOrTensor:
        """The float32 tokens x, where products can reach them."""
        return x

    def widen(self, held: ArrayOrTensor) -> ArrayOrTensor:
        """Held tokens, in the precision of the products."""
        return held.astype(self.dtype, copy=False)

    def send(self, array: Array) -> ArrayOrTensor:
        return self.hold(array.astype(self.dtype, order="C"))

    def fetch(self, product: ArrayOrTensor) -> Array:
        return product


class TorchDevice(Device):
    """The torch device of this name, in float32."""

    is_numpy = False

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name
        self._torch = require("torch", "torch")

    def hold(self, x: Array) -> ArrayOrTensor:
        return self._torch.from_numpy(x).to(self._name)

    def widen(self, held: ArrayOrTensor) -> ArrayOrTensor:
        return held

    def fetch(self, product: ArrayOrTensor) -> Array:
        return product.cpu().numpy()


SINGLE = Device(np.float32)
DOUBLE = Device(np.float64)


def device_named(name: str) -> Device:
    return SINGLE if name == "cpu" else TorchDevice(name)
