import numpy as np
import pytest
import torch

import hdattention as hd
from hdattention.training.data import make_dataset
from hdattention.training.layers import LAYERS
from hdattention.training.losses import cross_entropy
from hdattention.training.multipliers import Softened
from hdattention.training.objective import Objective

PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), 7, 0.3, noise=0.5, beta=1.3, width=0.7)


def setting(**changes):
    data = make_dataset(PROBLEM.replace(**changes), 10, 0)
    objective = Objective(data)
    return data, objective, 0.3 * np.random.default_rng(1).standard_normal(objective.model.shape)


def autograd(data, unit, V):
    layer = LAYERS[data.problem.model](data.problem, data.d).double()
    weights = list(layer.parameters())
    for weight, values in zip(weights, np.split(V / unit, len(weights)), strict=True):
        weight.data = torch.from_numpy(values)
    labels = torch.from_numpy(data.labels).permute(2, 0, 1)
    value = layer.loss(torch.from_numpy(data.x).double(), labels) + layer.penalty()
    value.backward()
    return value.item(), torch.cat([weight.grad for weight in weights]).numpy() / unit


def distance(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(b)


@pytest.mark.parametrize("model", ["tied", "direct", "untied"])
@pytest.mark.parametrize("task", ["seq2lab", "seq2seq"])
@pytest.mark.parametrize("tokens", [2, 3, 5])
def test_fused_gradient_matches_autograd(model, task, tokens):
    data, objective, V = setting(model=model, task=task, tokens=tokens)
    value, gradient = autograd(data, objective.model.unit, V)
    on_torch = Objective(data, "cpu:0")
    for point, error in [
        (objective(V), 1e-5),
        (on_torch(V), 1e-5),
        (objective(V, exact=True), 1e-12),
    ]:
        assert point.value == pytest.approx(value, rel=error)
        assert distance(point.gradient, gradient) < error


def test_float32_passes_near_an_anchor_beat_float32():
    data, objective, V = setting()
    objective(V)
    objective(V * (1 + 1e-6))
    value, gradient = autograd(data, objective.model.unit, V * (1 + 1e-4))
    point = objective(V * (1 + 1e-4))
    assert point.value == pytest.approx(value, rel=1e-10)
    assert distance(point.gradient, gradient) < 1e-9


@pytest.mark.parametrize("tokens", [2, 3])
def test_auxiliary_losses_have_their_gradients(tokens):
    data, objective, V = setting(tokens=tokens, task="seq2seq")
    softened = Softened(data, 1e-4)
    objective.with_loss(softened)(V)
    softened.update()
    step = 1e-6 * np.random.default_rng(2).standard_normal(V.shape)
    for loss in (cross_entropy, softened):
        f = objective.with_loss(loss)
        rise = f(V + step, exact=True).value - f(V - step, exact=True).value
        assert rise / 2 == pytest.approx(np.vdot(f(V).gradient, step), rel=1e-5)
    assert objective.passes == 7
