"""The theory of several heads, against finite differences, one head, and training."""

import numpy as np
import pytest
from scipy.linalg import sqrtm

import hdattention as hd
from hdattention.model.losses import LOSSES, Pooled
from hdattention.theory import caveats
from hdattention.theory.channel.patterns import patterns
from hdattention.theory.channel.readout import layer_readout, mixed
from hdattention.theory.sampled import size
from hdattention.theory.sampled.solver import draws

ONE = hd.Problem(hd.MarchenkoPastur(0.25), alpha=1, weight_decay=0.005, noise=0.1)
TWO = ONE.replace(heads=2, target_heads=2)


@pytest.fixture(scope="module", autouse=True)
def _small_and_rough():
    """Small matrices: the reference row tests the full size."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(size, "SIDE", 40)
        yield


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.mark.parametrize("loss", LOSSES)
def test_pooled_logits_have_the_mean_attention_and_leave_one_head_alone(loss):
    logits, one = np.random.default_rng(0).standard_normal((3, 3, 3, 5)), LOSSES[loss](True)
    pooled, softmax = Pooled(True, loss=one), LOSSES["square"](True).labels
    shown = pooled.labels(logits)
    mean = np.mean([softmax(head) for head in logits], axis=0)
    assert (softmax(shown) if loss == "linear" else shown) == pytest.approx(mean)
    for ours, expected in zip(
        pooled.slope(logits[:1], shown), one.slope(logits[0], shown), strict=True
    ):
        assert ours.ravel() == pytest.approx(expected.ravel())


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("tokens", "causal", "count"), [(2, False, 2), (3, True, 3)])
def test_the_readout_has_the_derivatives_of_its_value(loss, tokens, causal, count):
    rng, problem = np.random.default_rng(0), TWO.replace(loss=loss, causal=causal, tokens=tokens)
    readout = layer_readout(problem, 1.3, patterns(problem.sample_loss, tokens, True)[0], count)
    readout = mixed(readout, np.eye(readout.size) + 0.2 * rng.standard_normal([readout.size] * 2))
    h, exact, step = rng.standard_normal((3, readout.size, 5))
    labels = readout.labels(exact)
    value, gradient, hessian = readout.derivatives(h, labels)
    up, down = (readout.derivatives(h + e * step, labels) for e in (1e-5, -1e-5))
    assert value == pytest.approx(readout.value(h, labels))
    assert (up[0] - down[0]) / 2e-5 == pytest.approx((gradient * step).sum(axis=0), abs=1e-7)
    assert (up[1] - down[1]) / 2e-5 == pytest.approx((hessian * step).sum(axis=1), abs=1e-7)


def test_the_prior_meets_the_conditions_for_a_minimum():
    equations = next(draws(TWO))
    state = equations.step(*equations.scores(equations.first_guess()), 1e-7)
    S, sample = state.S, equations.prior.law
    q_hat, m_hat, sigma_hat = (sample.blocks(hat)[0] for hat in state.hats[:3])
    field = np.tensordot(m_hat, sample.S0[0], 1) + np.tensordot(sqrtm(q_hat), sample.Z[0], 1)
    slack = np.tensordot(sigma_hat, S, 1) - field + 2 * TWO.penalty * np.eye(S.shape[-1])
    assert np.linalg.eigvalsh(slack).min() > -1e-4
    assert np.abs(slack @ S).max() < 1e-5


def test_heads_that_share_a_clean_target_are_one_head_with_all_their_weight_decay():
    clean = ONE.replace(noise=0, weight_decay=0.01)
    several, one = hd.solve(clean.replace(heads=3)), hd.solve(clean.replace(weight_decay=0.03))
    assert several.m == pytest.approx(np.full((3, 1), one.m), rel=0.01)
    assert several.q == pytest.approx(np.full((3, 3), one.q), rel=0.01)
    for name in ("test_error", "train_loss", "sigma"):
        assert getattr(several, name) == pytest.approx(getattr(one, name), rel=0.04), name
    assert "curvature" in [caveat.kind for caveat in several.caveats]
    assert one.own_overlap is None
    assert "own_overlap" not in one.row()


@pytest.mark.parametrize("heads", [2, 3])
def test_heads_that_share_a_noisy_target_split_as_in_training(heads):
    problem = ONE.replace(heads=heads, noise=0.5, weight_decay=0.015)
    solution, runs = hd.solve(problem), hd.sweep(problem, d=40, seeds=2, workers=1)
    equal = hd.solve(problem.replace(heads=1, weight_decay=heads * 0.015))
    q = np.mean(list(runs["q"]), axis=0)
    cosine = q[0, 1] / np.sqrt(q[0, 0] * q[1, 1])
    assert solution.q[0, 1] / solution.q[0, 0] == pytest.approx(cosine, abs=0.15) and cosine < 0.8
    assert solution.train_loss < equal.train_loss
    assert solution.test_error == pytest.approx(runs["test_error"].mean(), rel=0.1)


def test_spare_heads_that_fit_the_noise_are_refused():
    with pytest.raises(hd.ConvergenceError, match="more heads than target_heads"):
        hd.solve(ONE.replace(heads=2, noise=0.5, weight_decay=1e-3))


@pytest.mark.parametrize("count", [1, 2])
def test_training_agrees(count, store):
    problem = TWO.replace(heads=count)
    solution = hd.solve(problem, store=store)
    runs = hd.sweep(problem, d=48, seeds=3, workers=1)
    assert solution.m.shape == (count, 2)
    assert solution.residual <= 1e-4
    assert 0 < solution.sampling_error < 0.15
    assert runs["test_error"].mean() == pytest.approx(solution.test_error, rel=0.2)  # d is small
    assert np.mean(list(runs["m"])) == pytest.approx(solution.m.mean(), rel=0.1)


def test_the_store_and_the_spectrum(store):
    hd.solve(TWO, store=store)
    solution = hd.solve(TWO, store=store)
    assert solution.row()["own_overlap"] == pytest.approx(solution.m[1, 1])
    assert solution.row()["cross_overlap"] == pytest.approx(solution.m[0, 1])
    y = np.linspace(0, 6, 2000)
    for head in (None, 1):
        second_moment = np.trapezoid(y**2 * hd.learned_spectrum(solution, head).pdf(y), y)
        assert second_moment == pytest.approx(solution.q[1, 1], rel=0.2)
    with pytest.raises(hd.InputError, match="head must be"):
        hd.learned_spectrum(solution, 2)
    with pytest.raises(hd.InputError, match="one head"):
        hd.decompose(solution)


def test_enough_weight_decay_leaves_every_head_at_zero():
    table = hd.learning_curve(TWO, weight_decay=[3.0])
    assert table.loc[0, ["rank", "own_overlap", "cross_overlap"]].tolist() == [0, 0, 0]


def test_heads_that_merge_are_no_quiet_result():
    solution = hd.solve(TWO.replace(weight_decay=0.15))
    one = hd.solve(TWO.replace(weight_decay=0.3, heads=1))
    assert "curvature" in [caveat.kind for caveat in solution.caveats]
    assert solution.test_error == pytest.approx(one.test_error, rel=0.01)


def test_several_heads_keep_to_their_width():
    narrow = TWO.replace(width=0.1, weight_decay=0.015, alpha=2)
    solution, run = hd.solve(narrow), hd.simulate(narrow, d=40, start="target")
    assert solution.rank == 0.1
    assert solution.test_error > 3 * hd.solve(TWO.replace(alpha=2)).test_error
    assert run.test_error == pytest.approx(solution.test_error, rel=0.2)


def test_a_curve_does_not_stay_with_unspecialised_heads():
    table = hd.learning_curve(TWO, alpha=[0.1, 0.3], workers=1)
    lead = table["own_overlap"] - table["cross_overlap"]
    assert 0 <= lead[0] < 0.1
    assert lead[1] == pytest.approx(np.diff(hd.solve(TWO.replace(alpha=0.3)).m[1])[0], abs=0.01)
    assert lead[1] > 0.3


def test_unspecialised_heads_lose_their_stability_with_more_samples():
    few, many = (hd.solve(TWO.replace(alpha=alpha), specialised=False) for alpha in (0.1, 1))
    assert many.m == pytest.approx(np.full((2, 2), many.own_overlap))
    assert many.q[0, 1] < 0.9 * many.q[0, 0]
    assert few.growth < 1 < many.growth
    assert "unstable" in [caveat.kind for caveat in many.caveats]
    assert "unstable" not in [caveat.kind for caveat in few.caveats]


def test_flat_curvature_is_a_caveat():
    assert not caveats.flat_heads(0.05)
    assert [caveat.kind for caveat in caveats.flat_heads(0.01)] == ["curvature"]


@pytest.mark.parametrize(
    "call",
    [
        lambda: hd.solve(TWO.replace(heads=4)),
        lambda: hd.solve(TWO.replace(tokens=9)),
        lambda: hd.solve(TWO.replace(weight_decay=0)),
        lambda: hd.solve(TWO.replace(target=hd.PowerLaw(1, 20)), modes=1),
        lambda: hd.solve(ONE, specialised=False),
        lambda: hd.thresholds(TWO),
        lambda: hd.bayes_optimal(TWO),
        lambda: hd.state_evolution(TWO),
    ],
)
def test_what_does_not_apply_is_refused(call):
    with pytest.raises(hd.InputError, match="head"):
        call()


def test_the_sampled_noise_does_not_depend_on_rounding():
    """A target of low rank has no one basis of eigenvectors, and rounding would pick among them."""
    first, second = (
        next(draws(TWO.replace(target=hd.MarchenkoPastur(kappa0)))).prior.law.Z
        for kappa0 in (0.2, 0.2 + 1e-13)
    )
    np.testing.assert_allclose(first, second, atol=1e-6)
