"""First-order optimisers, full batch and at a fixed learning rate."""

from collections.abc import Iterator

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.errors import require
from hdattention.training.objective import Objective, Point
from hdattention.training.scores import blocks

AUTOGRAD_ROWS = 4096


def gradient_descent(objective: Objective, point: Point, learning_rate: float) -> Iterator[Point]:
    """Yield the point after each step W ← W − learning_rate · ∇objective/α."""
    rate = learning_rate * objective.model.unit**2 * objective.data.d**2 / objective.data.n
    while True:
        point = objective(point.V - rate * point.gradient)
        yield point


def adam(objective: Objective, V: Array, learning_rate: float, device: str) -> Iterator[Array]:
    """Yield the weights after each step of Adam on the torch layer, with float32 autograd."""
    torch = require("torch", "torch")
    from hdattention.training.layers import LAYERS

    data, unit = objective.data, objective.model.unit
    with torch.random.fork_rng(devices=[]):  # the layer's own draw is overwritten
        layer = LAYERS[data.problem.model](data.problem, data.d).to(device)
    weights = list(layer.parameters())
    for weight, start in zip(weights, np.split(V / unit, len(weights)), strict=True):
        weight.data.copy_(torch.from_numpy(start))
    x = torch.from_numpy(data.x).to(device)
    labels = torch.from_numpy(data.labels.transpose(2, 0, 1).astype(np.float32, order="C")).to(
        device
    )

    optimizer = torch.optim.Adam(weights, lr=learning_rate)
    while True:
        optimizer.zero_grad()
        layer.penalty().backward()
        for rows in blocks(data.n, data.problem.tokens, AUTOGRAD_ROWS):
            layer.loss(x[rows], labels[rows]).backward()
        optimizer.step()
        objective.passes += 1
        yield unit * torch.cat(weights).detach().cpu().numpy().astype(float)
