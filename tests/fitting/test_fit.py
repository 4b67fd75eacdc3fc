"""A head fitted to given arrays, and its left-out error."""

import numpy as np
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

import hdattention as hd
from hdattention.fitting.fitter import Fitter
from hdattention.fitting.geometry import Geometry
from hdattention.fitting.given import check_labels, check_tokens
from hdattention.fitting.left_out import Tilter
from hdattention.fitting.pace import Pace
from hdattention.optimise.lbfgs import Memory
from hdattention.training import limits
from hdattention.training.options import Options

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # so few samples raise doubts

D, T, N = 12, 3, 400
HEAD = {"model": "untied", "width": 0.5, "loss": "cross_entropy", "causal": True}
PROBLEM = hd.Problem(hd.Product(0.5), N / D**2, 0.3, noise=0.5, tokens=T, **HEAD)
DATA = hd.dataset(PROBLEM, D)
X, Y = DATA.x, DATA.labels


def real_head(n=N, seed=0):
    """Tokens after a layer norm, so singular and with a mean, and a head with biases on them."""
    rng = np.random.default_rng(0)
    (gain, shift), (U, V) = rng.uniform(0.5, 2, (2, D)), 0.2 * rng.standard_normal((2, D + 1, 4))
    u = np.random.default_rng(seed + 1).standard_normal((n, T, D))
    x = (u - u.mean(2, keepdims=True)) / u.std(2, keepdims=True) * gain + shift - shift.mean()
    x -= x.mean(2, keepdims=True)
    logits = (x @ U[:D] + 5 * U[D]) @ (x @ V[:D] + 5 * V[D]).mT
    return x, torch.tensor(logits).softmax(-1).numpy()


@pytest.mark.parametrize("model", ["tied", "untied", "direct"])
def test_a_centred_fit_is_the_run_on_the_same_data(model):
    problem = hd.Problem(hd.MarchenkoPastur(0.5), 20, 0.3, 0.2, beta=1.5, model=model)
    data, run = hd.dataset(problem, D), hd.simulate(problem, D)
    fit = hd.fit(data.x, data.labels, 0.3, model=model, beta=1.5, centre=True)
    # They differ by the centre, which a fit takes from its own tokens.
    assert np.linalg.norm(fit.query_key - run.query_key) < 0.05 * np.linalg.norm(run.query_key)
    assert not fit.caveats
    assert fit.singular_values[0] == pytest.approx(run.eigenvalues[0], rel=0.03)
    assert fit.left_out_error == pytest.approx(run.test_error, abs=3 * fit.standard_error)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"model": "direct", "bias": True, "beta": 2},
        {"model": "tied", "centre": True, "bias": True},
        {"bias": True, "beta": 0.5, "rotary": 20},
        {"regulariser": hd.Penalty(lambda U, V: (U**2 + V**4).sum())},
    ],
    ids=str,
)
def test_its_weights_give_its_predictions_in_torch(options):
    fit = hd.fit(X, Y, 0.3, **HEAD | options)
    w = {name: torch.tensor(array) for name, array in fit.weights.items()}
    q, k = (torch.tensor(X) @ w[side] + w[f"{side}_bias"] for side in ("query", "key"))
    if "rotary" in options:
        q, k = (torch.tensor(hd.Rotary(20).turn(side.numpy(), np.arange(T))) for side in (q, k))
    mask = w.get("mask", torch.full((T, T), -torch.inf).triu(1))
    A = scaled_dot_product_attention(q, k, torch.eye(T).expand(N, T, T), attn_mask=mask)
    np.testing.assert_allclose(fit.predict(X), A, atol=1e-5)
    assert fit.converged and fit.error(X, Y) == pytest.approx(fit.train_error)
    assert w["query_bias"].any() == ("bias" in options)
    S = w["query"] @ w["key"].T * (D / q.shape[-1]) ** 0.5 / options.get("beta", 1)
    np.testing.assert_allclose(fit.query_key, S, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"model": "direct", "loss": "square"}], ids=str)
def test_left_out_losses_are_those_of_fits_without_the_sample(options):
    options = HEAD | {"width": 1, "method": "left out"} | options
    fit, exact, fitted = hd.fit(X, Y, 0.1, **options), [], []
    for i in range(40):
        others = hd.fit(np.delete(X, i, 0), np.delete(Y, i, 0), 0.1, **options)
        exact.append(others.error(X[[i]], Y[[i]]))
        fitted.append(fit.error(X[[i]], Y[[i]]))
    assert np.mean(fitted) < 0.85 * np.mean(exact)
    assert fit.left_out_losses[:40].mean() == pytest.approx(np.mean(exact), rel=0.05)


def test_the_best_weight_decay_has_nearly_the_least_test_error():
    fit, test = hd.fit(X, Y, **HEAD), hd.dataset(PROBLEM, D, split="test", n=20_000)
    path = fit.path
    assert (
        path.weight_decay.is_monotonic_decreasing and path.index[-1] > path.left_out_error.idxmin()
    )
    assert path.iloc[path.left_out_error.idxmin()].to_dict() == fit.row()
    errors = [hd.fit(X, Y, decay, **HEAD).error(test.x, test.labels) for decay in path.weight_decay]
    assert fit.error(test.x, test.labels) < 1.03 * min(errors)


@pytest.mark.parametrize("x", [X + 10, X * np.r_[50, np.ones(D - 1)]], ids=["a mean", "one loud"])
def test_the_search_goes_on_past_the_plateau_of_loud_directions(x):
    best, usual = (hd.fit(x, Y, decay, **HEAD) for decay in ("best", 0.2))
    assert best.left_out_error < 1.05 * usual.left_out_error


def test_a_constant_in_the_loss_does_not_end_the_search():
    data = hd.dataset(hd.Problem(hd.MarchenkoPastur(0.5), 2, 0.1, 0.1, loss="linear"), D)
    raised = hd.Loss(lambda a, b: 1e4 + (a - b).square().sum((-2, -1)))
    own, usual = (hd.fit(*data[:], model="direct", loss=loss) for loss in (raised, "linear"))
    assert own.left_out_error - 1e4 == pytest.approx(usual.left_out_error, rel=0.02)


def test_a_refit_that_ends_in_another_minimum_leaves_a_doubt():
    head = PROBLEM.replace(target=hd.MarchenkoPastur(0.5), model="tied").head
    given, pace = check_labels(head, check_tokens(X), Y, 0), Pace(lambda *_: None)
    fitter = Fitter(head, given, Geometry(X), False, Options(), 0, pace)

    def minimum(decay):
        objective = fitter.objective(decay)
        return fitter.minimise(objective, objective(fitter.start), Memory())

    fitted = minimum(0.3)
    for decay in (0.01, 3):  # on either side of the fit, and blind to the signs
        left = Tilter(fitter).compare(fitted, minimum(decay))
        assert not left.losses.mean() <= given.losses(fitted.logits).mean()
        assert not left.doubt <= 0 and 0 <= left.leverage <= 1


def test_a_large_weight_decay_keeps_its_leverage_along_a_path():
    data = hd.dataset(hd.Problem(hd.MarchenkoPastur(0.2), 2, 0.1, 0.1, T, loss="linear"), 20)
    options = {"model": "tied", "loss": "linear", "centre": True, "method": "left out"}
    top = hd.fit(*data[:], **options).path.weight_decay[0]
    path = hd.fit(*data[:], 2 * top * 0.6 ** np.arange(8), **options).path
    path = path.query("leverage < 0.05").iloc[1:]
    close = hd.fit(*data[:], path.weight_decay, tol=3e-4, **options).path
    assert len(path) > 2
    np.testing.assert_allclose(path.leverage, close.leverage, rtol=0.25)


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_tokens_may_be_singular_and_of_any_scale_and_mean(scale):
    x, labels = real_head()
    options = {"model": "untied", "bias": True, "loss": "cross_entropy"}
    unit, scaled = (hd.fit(s * x, labels, 0.05 * s**2, **options) for s in (1, scale))
    assert scaled.converged and scaled.train_error == pytest.approx(unit.train_error, rel=0.05)
    assert scaled.left_out_error == pytest.approx(unit.left_out_error, rel=0.05)
    new = real_head(seed=1)
    assert unit.error(*new) < 0.1 * hd.fit(x, labels, 0.05, **options | {"bias": False}).error(*new)


def test_labels_may_be_attended_tokens_or_masked_logits_and_arrays_tensors():
    y = Y @ X + 0.1 * np.random.default_rng(0).standard_normal(X.shape)
    fit = hd.fit(X, y, 0.3, **HEAD | {"loss": "square", "task": "seq2seq"})
    assert fit.train_error == pytest.approx(np.sum((fit.predict(X) - y) ** 2) / (N * D))

    entropy = HEAD | {"loss": "cross_entropy"}
    attended, shown = hd.fit(X, Y @ X, 0.3, **entropy, task="seq2seq"), hd.fit(X, Y, 0.3, **entropy)
    np.testing.assert_allclose(attended.predict(X), shown.predict(X) @ X, atol=0.02)
    with pytest.raises(hd.InputError, match="averages of each sample's tokens"):
        hd.fit(X, y, 0.3, **entropy, task="seq2seq")
    with pytest.raises(hd.InputError, match="linearly dependent"):
        hd.fit(X[:, [0, 1, 0]], Y @ X[:, [0, 1, 0]], 0.3, **entropy, task="seq2seq")
    fit = hd.fit(X, y, 3, **HEAD | {"loss": "linear", "task": "seq2seq"})
    assert fit.train_error == pytest.approx(np.sum((fit.predict(X) - y) ** 2) / (N * D))

    logits = hd.dataset(PROBLEM.replace(loss="linear"), D).labels
    masked = torch.tensor(logits) + torch.full((T, T), -torch.inf).triu(1)
    fit = hd.fit(torch.tensor(X).requires_grad_(), masked, 3, **HEAD | {"loss": "linear"})
    assert fit.train_error == pytest.approx(np.sum((fit.predict(X) - logits) ** 2) / N)
    short = torch.tensor(Y).bfloat16()
    assert hd.fit(X, short, 0.3, **HEAD).row() == hd.fit(X, short.float(), 0.3, **HEAD).row()


WINDOWS = np.lib.stride_tricks.sliding_window_view(X[:, 0], T, axis=0).mT
UNCHECKED = {"method": "left out"}


@pytest.mark.parametrize(
    ("arguments", "options", "kind"),
    [
        ((X, Y, 0.3), {"max_steps": 2}, "unconverged"),
        ((X[:30], Y[:30], 1e-3), UNCHECKED, "interpolation"),
        ((np.r_[X, X[:50]], np.r_[Y, Y[:50]], 0.3), UNCHECKED, "repeats"),
        ((WINDOWS, Y[:-2], 0.3), UNCHECKED, "repeats"),
        ((np.r_[10 * X[:1], X[1:]], Y, 0.3), UNCHECKED, "lengths"),
        ((X[:30], Y[:30], 0.1), UNCHECKED, "sampling"),
        ((X, Y[::-1], 0.03), {}, "baseline"),
        ((X, Y, 0.3), {"groups": np.arange(N) % 3}, "groups"),
        ((X, Y, [10, 3]), {}, "edge"),
        ((X, Y, [0.03, 0.003]), {}, "edge"),
    ],
)
def test_caveats(arguments, options, kind):
    with pytest.warns(hd.CaveatWarning):
        fit = hd.fit(*arguments, **HEAD, **options)
    assert kind in fit.row()["caveat_kinds"].split()
    assert fit.converged == (kind != "unconverged")
    if options == UNCHECKED:  # by default, folds take the place of this doubt
        checked = hd.fit(*arguments, **HEAD)
        assert checked.method == "folds" and kind not in checked.row()["caveat_kinds"]


def test_a_head_that_learns_nothing_leaves_nothing_out():
    fit = hd.fit(X, Y, 1000, **HEAD)
    assert not fit.query_key.any() and fit.left_out_error == fit.train_error


@pytest.mark.parametrize(
    ("x", "labels", "options", "message"),
    [
        (X[0], Y, {}, r"shape \(n, T, d\)"),
        (X, Y[1:], {}, r"shape \(400, 3, 3\)"),
        (np.where(X > 3, np.nan, X), Y, {}, "x must be finite"),
        (X, Y * np.nan, {}, "labels must be finite"),
        (X, 2 * Y, {}, "sum to 1"),
        (X, Y - 0.1, {}, "negative; for logits"),
        (X, Y[..., ::-1], {}, "keys after their query"),
        (X[:5], Y[:5], {}, "number of samples"),
        (0 * X, Y, {}, "root mean square"),
        (X, Y, {"weight_decay": 0}, "weight_decay"),
        (X, Y, {"weight_decay": "auto"}, "best"),
        (X, Y, {"weight_decay": []}, "weight_decay"),
        (X, Y, {"width": 0.25, "rotary": 100}, "3 to turn"),
        (X, Y, {"regulariser": hd.Penalty(lambda U, V: 0 * U.sum())}, "penalty is constant"),
        (np.ones_like(X), Y, {}, "loss or the penalty is constant"),
        (X, Y, {"bias": "yes"}, "bias"),
        (X, Y, {"causal": "yes"}, "causal"),
        (X, None, {}, "labels must be given"),
        (X.astype(complex), Y, {}, "x must be .* dtype complex128"),
        (X, Y.astype(str), {}, "labels must be .* dtype <U"),
        ([X[0], X[1, :2]], Y, {}, "ragged"),
        (X, Y, {"method": "cv"}, "method"),
        (X, Y, {"width": "wide"}, "best"),
        (X, Y, {"width": [0.5, 0]}, "width"),
        (X, Y, {"width": [0.5, 1], "model": "direct"}, "has none"),
        (X, Y, {"groups": np.arange(5)}, "400 numbers or strings"),
        (X, Y, {"groups": np.zeros(N)}, "at least two"),
        (X, Y, {"groups": np.r_[np.nan, np.arange(N - 1)]}, "missing"),
        (X, Y, {"groups": [None, "a"] * (N // 2)}, "missing"),
        (X, Y, {"groups": np.arange(N), "method": "left out"}, "whole groups"),
        (X, Y, {"mask": np.ones((N, 2))}, r"mask must be of shape \(400, 3\)"),
        (X, Y, {"mask": np.full((N, T), -1e4)}, "nothing else"),
        (X, Y, {"mask": np.zeros((N, T))}, "no token in sample 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(x, labels, options, message):
    with pytest.raises(hd.InputError, match=message):
        hd.fit(x, labels, **HEAD | options)


def test_a_size_beyond_the_memory_and_other_shapes_are_refused(monkeypatch):
    with pytest.raises(hd.InputError, match=r"\(n, 3, 12\)"):
        hd.fit(X, Y, 1000, centre=True, **HEAD).predict(X[:, :2])
    with pytest.raises(hd.InputError, match=r"\(n, T, 12\)"):
        hd.fit(X, Y, 1000, **HEAD).predict(X[..., :5])
    monkeypatch.setattr(limits, "memory_limit", lambda: 10**8)
    with pytest.raises(hd.InputError, match="400 samples with d = 12 would need"):
        hd.fit(X, Y, **HEAD)
