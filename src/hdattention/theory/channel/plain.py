"""A readout is the loss of one sample, as a function of the coordinates h of its scores.

Arrays hold one sample in each column: h is (k, N) and a Hessian (k, k, N). The coordinates are
orthonormal, so the proximal metric is the identity.
"""

import numpy as np

from hdattention.model.losses import SampleLoss
from hdattention.support.arrays import Array
from hdattention.theory.channel import proximal
from hdattention.theory.channel.proximal import Derivatives, Minima


class Readout:
    """Any loss, in NumPy. The logits are β Σ_c h_c B_c, for the `patterns` B."""

    def __init__(self, loss: SampleLoss, beta: float, patterns: Array) -> None:
        self.loss, self.beta, self.patterns = loss, beta, patterns
        self.size = len(patterns)
        self._flat = beta * patterns.reshape(self.size, -1)

    def logits(self, h: Array) -> Array:
        return (self._flat.T @ h).reshape(*self.patterns.shape[1:], -1)

    def labels(self, exact: Array) -> Array:
        """The labels that h = `exact` fits, a column each."""
        return self.packed(self.shown(exact))

    def shown(self, exact: Array) -> Array:
        """The same, as the loss has them: (T, T, N)."""
        return self.loss.labels(self.logits(exact))

    def packed(self, labels: Array) -> Array:
        """The loss's own (T, T, N) labels as columns."""
        return labels.reshape(-1, labels.shape[-1])

    def value(self, h: Array, labels: Array) -> Array:
        """ℓ(h)."""
        logits = self.logits(h)
        return self.loss.value(logits, labels.reshape(logits.shape[-3:]))

    def derivatives(self, h: Array, labels: Array) -> Derivatives:
        """ℓ (up to a constant), ∇ℓ and ∇²ℓ."""
        logits, count = self.logits(h), h.shape[1]
        labels = labels.reshape(logits.shape[-3:])
        value, gradient = self.loss.slope(logits, labels)
        bend = self.loss.curvature(logits, labels, self.beta * self.patterns[..., None])
        return (
            np.ascontiguousarray(value),
            self._flat @ gradient.reshape(-1, count),
            self._flat @ bend.reshape(self.size, -1, count),
        )

    def descend(self, z: Array, labels: Array, starts: Array, sigma: float) -> Minima:
        """The minimum of each sample's proximal problem that lies below the shift in `starts`."""
        return proximal.descend(self.derivatives, z, labels, starts, sigma, self.beta)

    def response(self, h: Array, labels: Array, sigma: float) -> tuple[Array, Array]:
        """Tr ∂g/∂z and ‖∂g/∂z‖²_F for each sample, at h = h*."""
        jacobian = proximal.response(self.derivatives(h, labels)[2], sigma)
        return np.trace(jacobian), np.einsum("ijn,ijn->n", jacobian, jacobian)


class Pair(Readout):
    """The paper's case, the squared loss at T = 2: ℓ = Σ_a (tanh(u_a/2) − label_a)²/2.

    u = axes · h holds the difference of the two logits of each row a, and tanh(u_a/2) is then the
    row's first attention weight less its second.
    """

    def __init__(self, loss: SampleLoss, beta: float, patterns: Array) -> None:
        super().__init__(loss, beta, patterns)
        self.axes = np.ascontiguousarray(beta * (patterns[..., 0] - patterns[..., 1]).T)

    def labels(self, exact: Array) -> Array:
        return np.tanh(self.axes @ exact / 2)

    def packed(self, labels: Array) -> Array:
        return labels[:, 0] - labels[:, 1]

    def value(self, h: Array, labels: Array) -> Array:
        return proximal.squared_norm(self.labels(h) - labels) / 2

    def derivatives(self, h: Array, labels: Array) -> Derivatives:
        output, half = self.labels(h), self.axes / 2
        miss, slope = output - labels, 1 - output**2
        bend = slope * (slope - 2 * output * miss)
        hessian = np.einsum("ai,aj->ija", half, half) @ bend
        return proximal.squared_norm(miss) / 2, half.T @ (miss * slope), hessian
