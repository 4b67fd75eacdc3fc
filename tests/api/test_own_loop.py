"""The pieces that a reader's own loop and own loss are made of."""

import dataclasses

import numpy as np
import pytest
import torch

import hdattention as hd
from hdattention.api import runs

PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), alpha=2, weight_decay=0.1, noise=0.3)
D = 8
WEIGHT = 1.0

cut_short = pytest.mark.filterwarnings("ignore:the run did not converge")


@cut_short
@pytest.mark.parametrize("changes", [{}, {"model": "untied", "heads": 2}, {"model": "direct"}])
def test_torchs_adam_on_the_layer_takes_the_steps_of_simulate(changes):
    problem = PROBLEM.replace(**changes)
    data, layer = hd.dataset(problem, D, 3), hd.layer(problem, D, 3)
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.1)
    for _ in range(15):
        optimizer.zero_grad()
        layer.objective(data.x, data.labels).backward()
        optimizer.step()
    run = hd.simulate(problem, D, 3, optimizer="adam", max_steps=15, start="random")
    assert layer.objective(data.x, data.labels).item() / D**2 == pytest.approx(run.train_loss, 1e-4)
    assert hd.evaluate(problem, layer.query_key(), 3) == pytest.approx(run.test_error, rel=1e-4)


def test_minibatches_estimate_the_objective_and_the_splits_are_apart():
    data, layer = hd.dataset(PROBLEM, D), hd.layer(PROBLEM, D)
    halves = [layer.objective(data.x[k::2], data.labels[k::2]).item() for k in (0, 1)]
    assert np.mean(halves) == pytest.approx(layer.objective(data.x, data.labels).item(), rel=1e-5)
    assert layer(data.x).shape == data.labels.shape == (128, 2, 2)
    assert hd.layer(PROBLEM.replace(task="seq2seq"), D)(data.x).shape == data.x.shape
    masked = hd.layer(PROBLEM.replace(task="seq2seq", loss="linear", causal=True), D)
    assert masked.loss(data.x, data.labels).equal(masked.loss(data.x, np.tril(data.labels)))
    others = [hd.dataset(PROBLEM, D, split=split, n=5) for split in ("validation", "test")]
    assert len({split.x[0, 0, 0] for split in (data, *others)}) == 3
    assert all(np.array_equal(split.target, data.target) for split in others)


def test_a_data_loader_gives_every_sample_in_batches():
    data = hd.dataset(PROBLEM, D)
    x, labels = zip(*torch.utils.data.DataLoader(data, batch_size=50), strict=True)
    assert [len(batch) for batch in x] == [50, 50, 28]
    np.testing.assert_array_equal(torch.cat(x), data.x)
    np.testing.assert_array_equal(torch.cat(labels), data.labels)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "hold",
    [
        lambda a: a[::-1].copy()[::-1],
        lambda a: np.broadcast_to(a, a.shape),
        lambda a: a.astype(">f8"),
        np.ma.masked_invalid,
        lambda a: list(torch.tensor(a)),
        lambda a: torch.tensor(a).to_sparse(),
    ],
    ids=["reversed", "read-only", "big-endian", "nothing masked", "list of tensors", "sparse"],
)
def test_a_layer_takes_arrays_however_they_are_held(hold):
    layer = hd.layer(PROBLEM, D)
    for n in (1, 5):  # NumPy calls a reversed axis of length 1 contiguous, and torch does not
        x, labels = hd.dataset(PROBLEM, D)[:n]
        assert layer.loss(hold(x), hold(labels)).equal(layer.loss(x, labels))


def test_a_gradient_reaches_tokens_that_are_a_tensor():
    x = torch.tensor(hd.dataset(PROBLEM, D).x, dtype=torch.float64, requires_grad=True)
    hd.layer(PROBLEM, D)(x)[:, 0, 0].sum().backward()
    assert x.grad.abs().min() > 0


def test_torchs_defaults_and_random_state_are_left_alone():
    before, state = hd.simulate(PROBLEM, D, optimizer="adam"), torch.get_rng_state()
    torch.set_default_dtype(torch.float64)
    try:
        assert hd.simulate(PROBLEM, D, optimizer="adam").row() == before.row()
        assert hd.simulate(PROBLEM, D, optimizer="adam", device="cpu:0").converged
        assert hd.layer(PROBLEM, D)(hd.dataset(PROBLEM, D).x).dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hd.dataset(PROBLEM), "d must be given"),
        (lambda: hd.dataset("problem", D), "must be a Problem"),
        (lambda: hd.dataset(PROBLEM, D, split="dev"), "split"),
        (lambda: hd.dataset(PROBLEM, D, n=0), "n must be"),
        (lambda: hd.dataset(PROBLEM, 4000, n=10**9), "GB"),
        (lambda: hd.layer(PROBLEM.replace(width=0.01), D), "no column"),
        (lambda: hd.layer(PROBLEM, D)(np.ones((3, 2, 5))), r"x must have shape \(n, T, 8\)"),
        (lambda: hd.layer(PROBLEM, D).objective(np.ones((3, 2, D)), np.ones((2, 2))), "labels"),
        (lambda: hd.layer(PROBLEM, D)(np.ma.masked_all((3, 2, D))), "x has masked entries"),
        (lambda: hd.layer(PROBLEM, D)(torch.ones(3, 2, D) * 1j), "x must be .* real numbers"),
        (
            lambda: hd.layer(PROBLEM, D).loss(np.ones((3, 2, D)), [[1], []]),
            "labels must be .* real",
        ),
        (lambda: hd.evaluate(PROBLEM, np.ones((3, 4))), "square matrix"),
        (lambda: hd.evaluate(PROBLEM, np.eye(3) * np.nan), "finite"),
        (lambda: hd.evaluate(PROBLEM, np.ones((9, 3, 3))), "up to 8"),
        (lambda: hd.evaluate(PROBLEM.replace(target=hd.PowerLaw(1, 9)), np.eye(3)), "9 × 9"),
        (lambda: hd.sweep(PROBLEM, D, validation=0), "validation"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(hd.InputError, match=message):
        call()


def test_a_sweep_gives_the_loss_on_the_validation_split(tmp_path):
    assert "validation_error" not in hd.sweep(PROBLEM, D, store=tmp_path)
    table = hd.sweep(PROBLEM, D, validation=700, keep="factors", store=tmp_path)
    data, layer = hd.dataset(PROBLEM, D, split="validation", n=700), hd.layer(PROBLEM, D)
    layer.W.data = torch.tensor(table["factors"][0][0]).float()
    expected = layer.loss(data.x, data.labels).mean().item()
    assert table["validation_error"][0] == pytest.approx(expected, rel=1e-5)


def test_a_sweep_takes_laws_of_tokens_as_it_takes_any_field():
    own, other = (hd.simulate(PROBLEM.replace(inputs=law), D) for law in ("sphere", "gaussian"))
    table = hd.sweep(PROBLEM, D, inputs=["sphere", "gaussian", hd.Tokens(covariance=[2] * D)])
    assert list(table["inputs"].str.split(",").str[0]) == ["sphere", "gaussian", "gaussian"]
    assert list(table["test_error"][:2]) == pytest.approx([own.test_error, other.test_error])
    assert own.test_error != pytest.approx(other.test_error)


@cut_short
@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({"model": "untied"}, {}),
        ({"model": "direct"}, {"optimizer": "amp", "record": 2}),
        ({"heads": 2}, {"optimizer": "sgd", "record": 2, "max_steps": 3}),
    ],
)
def test_a_stored_run_comes_back_whole(tmp_path, monkeypatch, changes, options):
    problem = PROBLEM.replace(**changes)
    fresh = hd.simulate(problem, D, **options)
    hd.simulate(problem, D, store=tmp_path, **options)
    monkeypatch.setattr(runs, "run_optimizer", None)
    stored = hd.simulate(problem, D, store=tmp_path, **options)
    for field in dataclasses.fields(hd.Run):
        ours, theirs = getattr(stored, field.name), getattr(fresh, field.name)
        assert type(ours) is type(theirs), field.name
        if field.name == "history" and ours is not None:
            ours, theirs = vars(ours), vars(theirs)
        np.testing.assert_equal(ours, theirs)
    assert stored.evaluate(stored.query_key) == fresh.test_error


def test_a_stored_run_that_did_not_converge_warns_each_time(tmp_path):
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="did not converge"):
            hd.simulate(PROBLEM, D, max_steps=1, store=tmp_path)


def squares(student, target):
    return (student - target).square().sum((-2, -1))


def test_an_own_loss_trains_as_the_built_in_one_even_if_it_is_negative():
    lowered = hd.Loss(lambda student, target: squares(student, target) - 50)
    problem = PROBLEM.replace(causal=True, weight_decay=1)
    own, known = (hd.simulate(problem.replace(loss=f), D, tol=1e-4) for f in (lowered, "linear"))
    assert own.converged
    assert own.test_error == pytest.approx(known.test_error - 50, abs=1e-3)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda h, h0: (h - h0).square().sum(), "one number for each sample"),
        (lambda h, h0: (h - h0).square(), "one number for each sample"),
        (lambda h, h0: (h - h0).log().sum((-2, -1)), "NaN"),
        (lambda h, h0: (0 * h).abs().sqrt().sum((-2, -1)), "gradient is NaN"),
        (lambda h: h, "TypeError"),
    ],
)
def test_a_bad_loss_is_refused(function, message):
    problem = PROBLEM.replace(loss=hd.Loss(function))
    for call in (hd.simulate, hd.sweep, hd.layer):
        with pytest.raises(hd.InputError, match=message):
            call(problem, D)


def test_a_nan_in_the_middle_of_a_run_is_an_error_and_is_not_stored(tmp_path):
    far = hd.Loss(lambda h, h0: -(40 - (h - h0).abs()).log().sum((-2, -1)))
    for store in (None, tmp_path):
        with pytest.raises(hd.InputError, match="NaN"):
            hd.simulate(PROBLEM.replace(loss=far, beta=1000), D, init_scale=1, store=store)
    assert not list(tmp_path.rglob("*.zip"))


def test_the_test_error_follows_a_global_that_the_loss_reads(monkeypatch):
    """A softer softmax needs the masked logits to lie deeper."""

    def soft(h, h0):
        return ((h / WEIGHT).softmax(-1) - (h0 / WEIGHT).softmax(-1)).square().sum((-2, -1))

    problem = PROBLEM.replace(loss=hd.Loss(soft), causal=True, noise=0)
    hd.evaluate(problem, np.eye(D))
    monkeypatch.setitem(globals(), "WEIGHT", 100.0)
    built_in = problem.replace(loss="square", beta=0.01, target_beta=0.01)
    assert hd.evaluate(problem, np.eye(D)) == pytest.approx(hd.evaluate(built_in, np.eye(D)), 1e-4)


def helper(miss):
    return miss


@pytest.mark.parametrize("change", ["body", "closure", "global", "helper"])
def test_a_stored_run_is_never_served_for_a_changed_function(tmp_path, monkeypatch, change):
    def make(scale, power=2):
        def square(h, h0):
            return scale * WEIGHT * (helper(h - h0) ** 2).sum((-2, -1))

        def fourth(h, h0):
            return scale * WEIGHT * (helper(h - h0) ** 4).sum((-2, -1))

        return PROBLEM.replace(loss=hd.Loss(square if power == 2 else fourth, name="mine"))

    def error(problem, store=tmp_path):
        return hd.simulate(problem, 4, store=store).test_error

    problem = make(1.0)
    before = error(problem)
    assert error(make(1.0)) == before and len(list(tmp_path.rglob("*.zip"))) == 1
    if change == "global":
        monkeypatch.setitem(globals(), "WEIGHT", 3.0)
    elif change == "helper":
        monkeypatch.setitem(globals(), "helper", lambda miss: 2 * miss)
    else:
        problem = make(1.0, power=4) if change == "body" else make(3.0)
    assert error(problem) == pytest.approx(error(problem, None))
    assert error(problem) != pytest.approx(before, rel=0.01)
