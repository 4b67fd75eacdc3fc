"""A user's Loss and Penalty: any torch callable, clear errors, and a hash for the store."""

import pickle
import threading
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import torch

import hdattention as hd

PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.3, noise=0.3)
LOGITS, LABELS = np.random.default_rng(1).standard_normal((2, 3, 3, 7))


def squares(a, b, c=1.0):
    return c * (a - b).square().sum((-2, -1))


@dataclass
class Scaled:
    c: float

    def __call__(self, a, b):
        return squares(a, b, self.c)


class Module(torch.nn.Module):
    def __init__(self, c):
        super().__init__()
        self.c = torch.nn.Parameter(torch.tensor(c))

    def forward(self, a, b):
        return squares(a, b, self.c)


def sample_loss(function, causal=False):
    return PROBLEM.replace(loss=hd.Loss(function), tokens=3, causal=causal).sample_loss


@pytest.mark.parametrize("make", [Scaled, Module, lambda c: partial(squares, c=c)])
def test_any_callable_is_a_loss_that_the_store_tells_from_others(make, tmp_path):
    problems = [PROBLEM.replace(loss=hd.Loss(make(c))) for c in (1.0, 1.0, 2.0)]
    runs = hd.sweep(problems, d=4, store=tmp_path, workers=1)
    known = hd.simulate(PROBLEM.replace(loss="linear"), 4)
    assert runs.train_loss[0] == pytest.approx(known.train_loss, rel=1e-3)
    assert len(hd.read_store(tmp_path)) == 2
    assert pickle.loads(pickle.dumps(problems[0])).columns() == problems[0].columns()


def test_only_functions_that_share_a_label_get_a_longer_one():
    losses = ["linear", hd.Loss(squares), hd.Loss(Scaled(1.0)), hd.Loss(Scaled(2.0))]
    labels = hd.sweep(PROBLEM, d=4, loss=losses, workers=1).loss.tolist()
    assert labels[:2] == ["linear", "Loss(squares)"]
    assert len(set(labels)) == 4 and labels[2].startswith("Loss(function) ")
    one = hd.sweep(PROBLEM, d=4, loss=losses[1], causal=[False, True], workers=1)
    assert set(one.loss) == {"Loss(squares)"}
    penalties = [hd.Penalty(lambda W, c=c: c * W.square().sum()) for c in (1, 2)]
    table = hd.sweep(PROBLEM, d=4, width=[0.5, 1], regulariser=penalties, workers=1)
    assert table.regulariser.nunique() == 2


def test_a_loss_batched_by_vmap_trains_as_the_same_built_in_loss():
    batched = hd.Loss(torch.vmap(lambda a, b: (a - b).square().sum()))
    own, known = (hd.simulate(PROBLEM.replace(loss=loss), 4) for loss in (batched, "linear"))
    assert own.train_loss == pytest.approx(known.train_loss, rel=1e-3)


def test_penalties_that_agree_on_square_weights_do_not_share_a_result():
    def by_width(power):
        return hd.Penalty(lambda W: (W.shape[1] / W.shape[0]) ** power * W.square().sum())

    problem = PROBLEM.replace(width=0.25, weight_decay=0.1)
    runs = hd.sweep(problem, 8, regulariser=[by_width(0), by_width(2)], tol=1e-4, workers=1)
    known = hd.sweep(problem, 8, weight_decay=[0.1, 0.1 / 16], tol=1e-4, workers=1)
    np.testing.assert_allclose(runs.train_loss, known.train_loss, rtol=1e-3)


def from_a_file(scale, folder):
    (folder / "scale").write_text(str(scale[0]))
    return lambda a, b: squares(a, b, float((folder / "scale").read_text()))


def under_a_lock(scale, folder):
    lock = threading.Lock()
    return lambda a, b: lock and squares(a, b, scale[0])


def counting_its_calls(scale, folder):
    calls = []
    return lambda a, b: calls.append(1) or squares(a, b, scale[0])


@pytest.mark.parametrize("make", [from_a_file, under_a_lock, counting_its_calls])
def test_a_function_in_doubt_works_with_workers_and_is_never_read_back(make, tmp_path):
    scale = [1.0]
    problem = PROBLEM.replace(loss=hd.Loss(make(scale, tmp_path)))
    first = hd.sweep(problem, 4, store=tmp_path, workers=2)
    scale[0] = 3.0
    (tmp_path / "scale").write_text("3")
    second = hd.sweep(problem, 4, store=tmp_path, workers=2)
    known = hd.sweep(PROBLEM, 4, loss="linear", weight_decay=[0.3, 0.1]).test_error * [1, 3]
    np.testing.assert_allclose([*first.test_error, *second.test_error], known, rtol=1e-2)
    assert first.loss_id[0] == second.loss_id[0]
    assert first.loss_id[0].endswith("-doubtful")


@pytest.mark.parametrize("temperature", [1, 5, 1000])
def test_hidden_keys_drop_out_of_a_softmax_at_any_temperature(temperature):
    def softened(a, b):
        return squares((a / temperature).softmax(-1), (b / temperature).softmax(-1))

    hidden = torch.ones(3, 3).triu(1).bool()
    exact = (
        torch.tensor(x).permute(2, 0, 1).masked_fill(hidden, -np.inf) for x in (LOGITS, LABELS)
    )
    found = sample_loss(softened, causal=True).value(LOGITS, LABELS)
    np.testing.assert_allclose(found, softened(*exact), rtol=1e-7)


def test_the_log_of_a_masked_softmax_stays_finite():
    def cross_entropy(a, b):
        return -(b.softmax(-1) * a.softmax(-1).log()).sum((-2, -1))

    known = PROBLEM.replace(loss="cross_entropy", tokens=3, causal=True).sample_loss
    found = sample_loss(cross_entropy, causal=True).slope(LOGITS, LABELS)[1]
    np.testing.assert_allclose(found, known.slope(LOGITS, known.labels(LABELS))[1], atol=1e-12)


@pytest.mark.parametrize(
    ("function", "causal", "cause"),
    [
        (lambda a, b: squares(a.softmax(-1).sub_(1), b), False, "failed in its gradient.*inplace"),
        (lambda a, b: torch.cdist(a, b).sum((-2, -1)), False, "failed in its second derivative"),
        (lambda a, b: squares(a, b / 2), True, "keys that the causal mask hides"),
        (lambda a, b: squares(a, b) * 1j, False, "must be real"),
    ],
)
def test_a_loss_that_cannot_be_used_is_refused_with_its_cause(function, causal, cause):
    with pytest.raises(hd.InputError, match=cause):
        sample_loss(function, causal).curvature(LOGITS, LABELS, np.ones((1, 3, 3, 1)))


def test_a_loss_with_a_kink_has_no_theory_and_is_told_why():
    absolute = hd.Loss(lambda a, b: (a - b).abs().sum((-2, -1)))
    problem = hd.Problem(hd.MarchenkoPastur(0.5), 0.8, 0.05, 0.3, model="untied", loss=absolute)
    with pytest.raises(hd.ConvergenceError, match="differentiable twice"):
        hd.solve(problem)


def test_the_callers_torch_modes_change_nothing():
    loss = sample_loss(lambda a, b: squares(a * torch.ones(3), b), causal=True)
    penalty = hd.Penalty(lambda W: (W * torch.ones(7)).square().sum())
    with torch.device("meta"), torch.inference_mode():
        curvature = loss.curvature(LOGITS, LABELS, np.ones((1, 3, 3, 1)))
        gradient = penalty.slope([LOGITS])[1][0]
    np.testing.assert_allclose(curvature[0, ..., 0], 2 * np.tri(3))
    np.testing.assert_allclose(gradient, 2 * LOGITS)


def test_a_penalty_sums_over_heads_and_may_work_in_place_or_leave_a_factor_out():
    U, V = LOGITS.copy(), LABELS.copy()
    value, (dU, dV) = hd.Penalty(lambda U, V: U.mul_(2).square().sum()).slope([U, V])
    assert value == pytest.approx(4 * np.sum(LOGITS**2))
    np.testing.assert_allclose(dU, 8 * LOGITS)
    assert not dV.any() and np.array_equal(U, LOGITS)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda U, V: U.sum(), "TypeError.*missing"),
        (lambda W: W.square(), "one number"),
        (lambda W: 1.0, "not float"),
        (lambda W: W.detach().square().sum(), "differentiable"),
        (lambda W: W.log().sum(), "value is NaN"),
        (lambda W: (0 * W).abs().sqrt().sum(), "gradient is NaN"),
        (lambda W: W.exp().add_(1).sum(), "failed in its gradient"),
        (lambda W: (W * torch.rand(())).square().sum(), "same value each time"),
    ],
)
def test_a_penalty_that_cannot_be_used_is_refused_before_any_work(function, cause):
    for call in (hd.simulate, hd.sweep):
        with pytest.raises(hd.InputError, match=f"penalty Penalty.*{cause}"):
            call(PROBLEM.replace(regulariser=hd.Penalty(function)), 4)


def test_a_penalty_may_be_made_for_the_problems_own_shape():
    weights = torch.ones(6, 3)
    penalty = hd.Penalty(lambda W: (weights * W).square().sum())
    plain = PROBLEM.replace(target=hd.PowerLaw(1, 6), width=0.5)
    own = hd.simulate(plain.replace(regulariser=penalty), tol=1e-4)
    assert own.train_loss == pytest.approx(hd.simulate(plain, tol=1e-4).train_loss, rel=1e-3)


def test_a_changed_penalty_is_trained_again_and_a_worker_agrees_on_its_hash(tmp_path):
    scale = [1.0]
    problem = PROBLEM.replace(regulariser=hd.Penalty(lambda W: scale[0] * W.square().sum()))
    errors = []
    for scale[0], workers in ((1.0, 2), (3.0, 1), (1.0, 1)):
        errors.append(hd.sweep(problem, 4, store=tmp_path, workers=workers).test_error[0])
    assert errors[0] == errors[2] != errors[1]
    assert len(hd.read_store(tmp_path)) == 2
