"""Every loss, student, penalty and position, against a few lines of plain torch with autograd."""

import dataclasses

import numpy as np
import pytest
import torch

import hdattention as hd
from hdattention.model.losses import LOSSES
from hdattention.model.students import STUDENTS
from hdattention.training import objective as objectives
from hdattention.training.fastest import batch_loss, labels_of
from hdattention.training.ridgeless import ConvexLoss, SoftenedLoss
from hdattention.training.simulation import seeded_objective

D = 7
PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), 12, 0.3, 0.5, beta=1.3, target_beta=0.8, width=0.7)
RNG = np.random.default_rng(0)
C = np.cov(RNG.standard_normal((D, 20)))
ORDERED = hd.Tokens("sphere", C, positions=[[1, 0.5, -0.2], [0.5, 1, 0.3], [-0.2, 0.3, 1]])


def log_cosh(student, target):
    return (student - target).cosh().log().sum((-2, -1))


def quartic(*weights):
    return sum(
        (k + 1) * w.cosh().log().sum() + (w.T @ w).square().sum() / 9 for k, w in enumerate(weights)
    )


def softmax(logits, seen):
    return logits.masked_fill(~seen, -torch.inf).softmax(-1)


def kl(A0, A, seen):
    return A0 * (A0.masked_fill(~seen, 1) / A.masked_fill(~seen, 1)).log()


# What each loss shows of some logits, and its terms given what it shows of student and target.
PLAIN = {
    "square": (softmax, lambda A, A0, seen: (A - A0) ** 2),
    "cross_entropy": (softmax, lambda A, A0, seen: kl(A0, A, seen)),
    "linear": (lambda h, seen: h * seen, lambda h, h0, seen: (h - h0) ** 2),
    hd.Loss(log_cosh): (lambda h, seen: h, lambda h, h0, seen: (h - h0).cosh().log() * seen),
}
# S and the penalty over λ, from the weights of all heads.
MATRICES = {
    "tied": lambda W: (W @ W.mT / (W.shape[-1] * D) ** 0.5, (W**2).sum()),
    "untied": lambda U, V: (U @ V.mT / (U.shape[-1] * D) ** 0.5, (U**2 + V**2).sum() / 2),
    "direct": lambda W: ((W + W.mT) / (2 * D) ** 0.5, ((W + W.mT) ** 2).sum() / 2),
}
SETTINGS = [
    *({"loss": loss} for loss in PLAIN),
    *({"loss": loss, "causal": True, "tokens": 3} for loss in PLAIN),
    *({"loss": loss, "inputs": hd.Tokens("sphere", C), "tokens": 4} for loss in PLAIN),
    {"loss": "linear", "tokens": 1},
    {"tokens": 5, "inputs": hd.Tokens.from_array(RNG.exponential(0.7, (30, D)))},
    *({"task": "seq2seq", "loss": loss} for loss in PLAIN),
    {"task": "seq2seq", "tokens": 3, "causal": True, "heads": 2, "loss": "linear"},
    {"task": "seq2seq", "tokens": 3, "causal": True, "heads": 2},
    {"heads": 8, "target_heads": 3, "inputs": hd.Tokens(covariance=C)},
    {"target_heads": 2, "tokens": 3},
    *({"loss": loss, "heads": 2, "target_heads": 3, "tokens": 3, "causal": True} for loss in PLAIN),
    {"loss": "cross_entropy", "target_heads": 2},
    {"inputs": ORDERED, "tokens": 3},
    {"inputs": hd.Tokens(positions=-0.4), "loss": "linear", "heads": 2},
    {"regulariser": hd.Penalty(quartic), "heads": 2},
]
# The target has 4 columns, and the student 4 or 8.
TURNED = [
    {"rotary": 30, "width": 0.6},
    {"rotary": hd.Rotary(3, fraction=0.5), "width": 1.1, "tokens": 4, "causal": True},
    {"rotary": 10, "width": 0.6, "tokens": 3, "inputs": ORDERED, "loss": "linear"},
    {"rotary": 10, "width": 0.6, "heads": 3, "target_heads": 2, "regulariser": hd.Penalty(quartic)},
]
CASES = [(model, changes) for model in STUDENTS for changes in SETTINGS]
CASES += [(model, changes) for model in STUDENTS if STUDENTS[model].factored for changes in TURNED]


def seen_keys(problem):
    everything = torch.ones(problem.tokens, problem.tokens, dtype=bool)
    return everything.tril() if problem.causal else everything


def rotation(rotary, p, place):
    """The matrix that turns a row of queries at this place."""
    half, generator = round(rotary.fraction * p) // 2, torch.zeros(p, p).double()
    for i in range(half):
        generator[i, i + half] = place * rotary.base ** (-i / half)
    return (generator - generator.T).matrix_exp()


def plain_output(problem, x, S, beta, factors):
    law, T, seen = problem.token_law, problem.tokens, seen_keys(problem)
    centre = torch.eye(D).double() if law.d is None else torch.tensor(law.covariance)
    H = x.new_zeros(len(S), len(x), T, T)
    for a, b in np.ndindex(T, T):
        if problem.rotary:
            U, V, p = factors[0], factors[-1], factors[0].shape[-1]
            S = U @ rotation(problem.rotary, p, a - b) @ V.mT / (p * D) ** 0.5
        mean = law.correlation(T)[a, b] * (S * centre).sum((1, 2))[:, None]
        H[..., a, b] = beta * ((x[:, a] @ S * x[:, b]).sum(-1) - mean) / D**0.5
    if len(H) > 1:  # logits whose softmax is the heads' mean, at the mean level of their rows
        levels = H.masked_fill(~seen, -torch.inf).logsumexp(-1, keepdim=True)
        H = (softmax(H, seen).mean(0).masked_fill(~seen, 1).log() + levels.mean(0))[None]
    return PLAIN[problem.loss][0](H[0], seen)


def plain_objective(problem, x, labels, weights):
    S, penalty = MATRICES[problem.model](*weights)
    if problem.regulariser:
        given = [S] if problem.model == "direct" else weights
        penalty = sum(quartic(*head) for head in zip(*given, strict=True))
    output = plain_output(problem, x, S, problem.beta, weights)
    if problem.task == "seq2seq" and problem.loss in ("square", "linear"):
        output, labels = output @ x / D**0.5, labels @ x / D**0.5
    return PLAIN[problem.loss][1](output, labels, seen_keys(problem)).sum() + (
        problem.weight_decay * penalty
    )


def tensors(objective):
    samples = objective.samples
    return torch.tensor(samples.x).double(), torch.tensor(samples.labels).permute(2, 0, 1)


def autograd(problem, objective, V):
    unit = objective.student.unit
    W = torch.tensor(V / unit, requires_grad=True)
    value = plain_objective(problem, *tensors(objective), W.split(D, dim=1))
    value.backward()
    return value.item(), W.grad.numpy() / unit


def setting(**changes):
    problem = PROBLEM.replace(**changes)
    objective = seeded_objective(problem, D, 0)
    V = 0.3 * np.random.default_rng(1).standard_normal(objective.student.shape)
    return problem, objective, V


def distance(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(b)


def test_no_loss_and_no_student_is_left_out():
    assert set(LOSSES) <= set(PLAIN) and set(STUDENTS) == set(MATRICES)


@pytest.mark.parametrize("loss", PLAIN, ids=str)
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("tokens", [2, 3])
def test_a_loss_in_all_its_forms(loss, causal, tokens):
    problem = PROBLEM.replace(loss=loss, causal=causal, tokens=tokens)
    part, (show, terms), seen = problem.sample_loss, PLAIN[loss], seen_keys(problem)
    logits, target = 2 * np.random.default_rng(0).standard_normal((2, tokens, tokens, 9))
    directions = np.random.default_rng(1).standard_normal((2, tokens, tokens, 1))

    def close(ours, tensor):
        np.testing.assert_allclose(np.moveaxis(ours, -1, 0), tensor.detach(), atol=1e-10)

    h, h0 = (torch.tensor(a).permute(2, 0, 1) for a in (logits, target))
    value = terms(show(h.requires_grad_(), seen), show(h0, seen), seen).sum((1, 2))
    (slope,) = torch.autograd.grad(value.sum(), h, create_graph=True)
    labels = part.labels(target)
    close(labels, show(h0, seen))
    close(part.value(logits, labels), value)
    close(part.slope(logits, labels)[0], value)
    close(part.slope(logits, labels)[1], slope)
    for bend, v in zip(part.curvature(logits, labels, directions), directions, strict=True):
        along = (slope * torch.tensor(v[..., 0])).sum()
        close(bend, torch.autograd.grad(along, h, retain_graph=True)[0])
    in_torch = part.tensor_value(h, show(h0, seen))
    torch.testing.assert_close(in_torch, value)
    torch.testing.assert_close(torch.autograd.grad(in_torch.sum(), h)[0], slope)
    torch.testing.assert_close(part.tensor_output(h), show(h, seen))

    # The form that training uses is the same, also where the softmax saturates.
    for scale in (1, 100):
        labels = part.labels(scale * target / 2)
        fast, (value, slope) = batch_loss(part, labels), part.slope(scale * logits / 2, labels)
        total, gradient = fast(scale * logits[None] / 2)
        np.testing.assert_allclose(labels_of(part, scale * target[None] / 2), labels, atol=1e-12)
        np.testing.assert_allclose(fast.value(scale * logits[None] / 2), value, atol=1e-10)
        terms = part.terms(scale * logits / 2, labels)[0]
        np.testing.assert_allclose(fast.terms(scale * logits[None] / 2)[0], terms, atol=1e-10)
        assert total == pytest.approx(value.sum())
        np.testing.assert_allclose(gradient[0], slope, atol=1e-12)


@pytest.mark.parametrize("loss", ["square", "linear"])
def test_a_loss_on_attended_tokens_has_autograds_curvature(loss):
    problem, rng = PROBLEM.replace(loss=loss, causal=True, tokens=3), np.random.default_rng(0)
    (logits, target, along), x = rng.standard_normal((3, 3, 3, 1)), rng.standard_normal((3, D))
    part = dataclasses.replace(problem.sample_loss, gram=(x @ x.T / D)[..., None])
    h, h0, v = (torch.tensor(a[..., 0]) for a in (logits, target, along))
    show, seen = PLAIN[loss][0], seen_keys(problem)

    def plain(h):
        return ((show(h, seen) - show(h0, seen)) @ torch.tensor(x)).square().sum() / D

    bend = part.curvature(logits, part.labels(target), along[None])
    np.testing.assert_allclose(bend[0, ..., 0], torch.autograd.functional.hvp(plain, h, v)[1])


@pytest.mark.parametrize("changes", SETTINGS + TURNED, ids=str)
def test_labels_are_what_the_target_outputs(changes):
    for target in (PROBLEM.target, hd.Product(0.5)):
        problem = PROBLEM.replace(**changes, noise=0, target=target, model="untied")
        data = hd.dataset(problem, D, n=50)
        x, S0 = torch.tensor(data.x).double(), torch.tensor(data.target).reshape(-1, D, D)
        factors = [torch.tensor(side).reshape(len(S0), D, -1) for side in data.factors]
        expected = plain_output(problem, x, S0, problem.target_beta, factors)
        expected, seen = expected.numpy(), seen_keys(problem).numpy()
        np.testing.assert_allclose(data.labels * seen, expected * seen, atol=2e-5)


@pytest.mark.parametrize(("model", "changes"), CASES, ids=str)
def test_the_fused_pass_and_the_layer(model, changes):
    problem, objective, V = setting(model=model, **changes)
    unit = objective.student.unit
    value, gradient = autograd(problem, objective, V)
    for point, error in [
        (objective(V), 1e-5),
        (seeded_objective(problem, D, 0, "cpu:0")(V), 1e-5),
        (objective(V, exact=True), 1e-11),
    ]:
        assert point.value == pytest.approx(value, rel=error)
        assert distance(point.gradient, gradient) < error

    layer = hd.layer(problem, D).double()
    weights = list(layer.parameters())
    for weight, values in zip(weights, torch.tensor(V / unit).split(D, dim=1), strict=True):
        weight.data = values.reshape(weight.shape)
    found = layer.objective(*tensors(objective))
    found.backward()
    slopes = torch.cat([weight.grad for weight in weights], dim=-2).numpy() / unit
    assert found.item() == pytest.approx(value, rel=1e-6)
    assert distance(slopes.reshape(V.shape), gradient) < 1e-6


@pytest.mark.parametrize("model", ["tied", "untied"])
def test_a_narrow_head_at_large_d_goes_through_its_factors_to_the_same_end(monkeypatch, model):
    problem = PROBLEM.replace(model=model, width=0.15, inputs=ORDERED, tokens=3)
    through_S = hd.simulate(problem, tol=1e-7)
    monkeypatch.setattr(objectives, "_LARGE_D", D)
    assert seeded_objective(problem, D, 0).factors
    run = hd.simulate(problem, tol=1e-7)
    assert run.status == through_S.status == "narrow"
    assert run.certificate[0] == pytest.approx(through_S.certificate[0], rel=1e-4)
    assert distance(run.query_key, through_S.query_key) < 1e-4


def test_float32_passes_near_an_anchor_beat_float32():
    problem, objective, V = setting()
    objective(V)
    objective(V * (1 + 1e-6))
    value, gradient = autograd(problem, objective, V * (1 + 1e-4))
    point = objective(V * (1 + 1e-4))
    assert point.value == pytest.approx(value, rel=1e-10)
    assert distance(point.gradient, gradient) < 1e-9


@pytest.mark.parametrize(
    "changes", [{}, {"tokens": 3, "task": "seq2seq"}, {"tokens": 3, "causal": True}]
)
def test_auxiliary_losses_have_their_gradients(changes):
    problem, objective, V = setting(weight_decay=1e-4, **changes)
    softened = [SoftenedLoss(block, problem.sample_loss, cap=0.01) for block in objective.blocks]
    objective.with_losses(softened)(V)
    for loss in softened:
        loss.update()
    step = 1e-6 * np.random.default_rng(2).standard_normal(V.shape)
    for losses in (
        softened,
        [ConvexLoss(block, problem.causal) for block in objective.blocks],
    ):
        f = objective.with_losses(losses)
        rise = f(V + step, exact=True).value - f(V - step, exact=True).value
        assert rise / 2 == pytest.approx(np.vdot(f(V).gradient, step), rel=1e-5)
    assert objective.passes == 7
