import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdattention as hd
from hdattention.model.tokens import SPREADS
from hdattention.training import shared
from hdattention.training.data import add_noise
from hdattention.training.devices import DOUBLE
from hdattention.training.scores import MatrixProducts, Scoring

PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), alpha=1, weight_decay=0.01, noise=0.5, tokens=3)


@pytest.mark.parametrize("inputs", [*SPREADS, hd.Tokens(covariance=np.arange(1, 12))], ids=str)
def test_more_samples_extend_fewer_bit_for_bit(inputs):
    problem = PROBLEM.replace(inputs=inputs)
    shared.forget()
    few = hd.dataset(problem.replace(alpha=5), 11, 4)
    many = hd.dataset(problem.replace(alpha=12, model="direct", weight_decay=1), 11, 4)
    assert (len(few), len(many), many.x.dtype) == (605, 1452, np.float32)
    np.testing.assert_array_equal(few.target, many.target)
    np.testing.assert_array_equal(few.x, many.x[:605])
    np.testing.assert_array_equal(few.labels, many.labels[:605])
    assert not np.allclose(few.target, hd.dataset(problem, 11, 5).target)


@pytest.mark.parametrize("changes", [{}, {"beta": 2, "model": "untied"}, {"loss": "linear"}])
def test_a_run_does_not_depend_on_the_runs_before_it(changes):
    problem = PROBLEM.replace(**changes)
    shared.forget()
    alone = hd.simulate(problem, 10)
    shared.forget()
    others = [
        {"alpha": 9},
        {"noise": 0},
        {"causal": True},
        {"target_beta": 2},
        {"inputs": "sphere"},
    ]
    for other in others:
        hd.simulate(PROBLEM.replace(**other), 10).target[:] = 0
    hd.dataset(problem, 10).x[:] = 0
    after = hd.simulate(problem, 10)
    assert after.row() == alone.row()
    np.testing.assert_array_equal(after.query_key, alone.query_key)


def test_what_is_shared_stays_within_its_bytes_and_the_longest_unused_goes_first(monkeypatch):
    monkeypatch.setattr(shared, "SHARED_BYTES", 200)
    shared.forget()
    made = []

    def ask(key, size=10):
        shared.shared(key, lambda: made.append(key) or np.zeros(size))

    for key in "abaca":
        ask(key)
    ask("too large", 100)
    for key in "acb":
        ask(key)
    assert made == ["a", "b", "c", "too large", "b"]
    shared.forget()


def test_the_first_head_of_a_target_is_the_target_of_one_head():
    one, three = (hd.dataset(PROBLEM.replace(target_heads=k), 8, 2) for k in (1, 3))
    np.testing.assert_array_equal(three.target[0], one.target)
    np.testing.assert_array_equal(three.x, one.x)
    assert len({S0[0, 0] for S0 in three.target}) == 3


def test_each_head_of_the_target_has_its_own_noise():
    problem = PROBLEM.replace(target=hd.Eigenvalues([0, 0]), tokens=2)
    one, four = (hd.dataset(problem.replace(target_heads=k), n=20_000).labels for k in (1, 4))
    assert four[:, 0, 0].var() == pytest.approx(one[:, 0, 0].var() / 4, rel=0.05)


@pytest.mark.parametrize(
    ("inputs", "correlation", "beyond_three"),
    [
        ("gaussian", 0, 0.0027),
        ("rademacher", 0, 0),
        ("student", 0, 0.0117),
        (hd.Tokens(positions=0.3 + 0.7 * np.eye(3)), 0.3, 0.0027),
    ],
)
def test_token_laws(inputs, correlation, beyond_three):
    x = hd.dataset(PROBLEM.replace(inputs=inputs), 50, n=4000).x
    covariance = np.einsum("nai,nbi->ab", x, x, dtype=float) / (4000 * 50)
    np.testing.assert_allclose(covariance, correlation + (1 - correlation) * np.eye(3), atol=0.025)
    assert np.mean(np.abs(x) > 3) == pytest.approx(beyond_three, rel=0.1)


def test_noise_is_symmetric_with_half_the_variance_off_the_diagonal():
    xi = np.zeros((3, 3, 50_000))
    add_noise(xi, np.random.default_rng(0), 0.5)
    np.testing.assert_array_equal(xi, xi.transpose(1, 0, 2))
    np.testing.assert_allclose(xi.var(axis=-1), 0.25 * (1 + np.eye(3)), rtol=0.03)


@given(st.integers(1, 700), st.integers(2, 4), st.integers(2, 6))
def test_scores_follow_the_definition_and_have_their_adjoint(n, T, d):
    rng = np.random.default_rng(n)
    x = rng.standard_normal((n, T, d), np.float32)
    S, G = rng.standard_normal((d, d)), rng.standard_normal((T, T, n))
    H = (np.einsum("nai,ij,nbj->abn", x, S, x) - np.trace(S) * np.eye(T)[..., None]) / d**0.5
    products = MatrixProducts(Scoring(np.eye(T)), DOUBLE)
    products.start(S[None])
    np.testing.assert_allclose(products.forward(x)[0], H, atol=1e-4)
    products.backward(G[None])
    assert np.vdot(products.total(), S) == pytest.approx(np.vdot(G, H))
