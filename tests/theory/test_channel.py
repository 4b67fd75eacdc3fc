import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax

import hdattention as hd
from hdattention.model.losses import LOSSES, Square
from hdattention.support.compiled import exp
from hdattention.theory.channel import kernels, proximal
from hdattention.theory.channel.averages import Scores
from hdattention.theory.channel.patterns import patterns
from hdattention.theory.channel.readout import Readout, make_readout
from hdattention.theory.scope import prior_for

CASES = [
    (LOSSES[name](causal), tokens, symmetric)
    for name in LOSSES
    for causal in (False, True)
    for tokens, symmetric in [(2, True), (2, False), (3, True), (3, False), (5, True)]
]


def readouts(loss, tokens, symmetric, beta=1.3):
    B = patterns(loss, tokens, symmetric)[0]
    return make_readout(loss, beta, B), Readout(loss, beta, B)


def test_the_compiled_exponential():
    x = np.linspace(-290, 290, 1001)
    assert [exp(point) for point in x] == pytest.approx(np.exp(x), rel=1e-12)


@pytest.mark.parametrize(("loss", "tokens", "symmetric"), CASES, ids=str)
def test_compiled_derivatives_are_those_of_numpy_and_of_finite_differences(loss, tokens, symmetric):
    fast, plain = readouts(loss, tokens, symmetric)
    h, other, direction = np.random.default_rng(0).standard_normal((3, fast.size, 20))
    labels, nudged = plain.labels(other), h + 1e-5 * direction
    _, gradient, hessian = plain.derivatives(h, labels, 20)
    up, down = (plain.derivatives(point, labels, 20) for point in (nudged, 2 * h - nudged))
    assert (up[0] - down[0]) / 2e-5 == pytest.approx((gradient * direction).sum(0), abs=1e-6)
    expected = np.einsum("ijn,jn->in", hessian, direction)
    assert (up[1] - down[1]) / 2e-5 == pytest.approx(expected, abs=1e-6)

    here, there = (fast.derivatives(point, fast.labels(other), 20) for point in (h, nudged))
    assert there[0] - here[0] == pytest.approx(up[0] - plain.value(h, labels), abs=1e-11)
    assert here[1] == pytest.approx(gradient, abs=1e-11)
    assert here[2] == pytest.approx(hessian, abs=1e-11)
    assert fast.value(h, fast.labels(other)) == pytest.approx(plain.value(h, labels))


@pytest.mark.parametrize(("loss", "tokens", "symmetric"), CASES, ids=str)
def test_the_coordinates_are_orthonormal_and_reveal_what_the_loss_counts(loss, tokens, symmetric):
    plain = readouts(loss, tokens, symmetric)[1]
    assert np.einsum("iab,jab->ij", *[plain.patterns] * 2) == pytest.approx(2 * np.eye(plain.size))
    h = np.random.default_rng(0).standard_normal((plain.size, 1))
    hessian = plain.derivatives(h, plain.labels(h), 1)[2][..., 0]
    assert np.linalg.matrix_rank(hessian, tol=1e-10) == loss.revealed(tokens, symmetric)


def test_two_coordinates_carry_the_whole_loss_at_two_tokens():
    H, H0 = np.random.default_rng(1).standard_normal((2, 2, 2, 10))
    expected = ((softmax(0.7 * H, axis=1) - softmax(0.7 * H0, axis=1)) ** 2).sum(axis=(0, 1))
    pair = readouts(Square(), 2, False, 0.7)[0]
    h, h0 = (np.tensordot(pair.patterns / 2, scores) for scores in (H, H0))
    assert pair.value(h, pair.labels(h0)) == pytest.approx(expected)


def test_the_compiled_factorization_is_a_linear_solve():
    root, right = np.random.default_rng(0).standard_normal((2, 6, 6, 9))
    hessian, right = np.einsum("ikn,jkn->ijn", root, root, order="C"), right[0].copy()
    expected = np.linalg.solve(np.eye(6) + 0.7 * hessian.T, right.T[..., None])[..., 0].T
    kernels.factor(hessian, 0.7)
    kernels.substitute(hessian, right)
    assert right == pytest.approx(expected)


def test_search_finds_the_global_minimum_among_several():
    (fast, plain), sigma = readouts(Square(), 2, True, 1.0), 60.0
    rng = np.random.default_rng(2)
    exact = 1.3 * rng.standard_normal((2, 300))
    z = exact + 1.8 * rng.standard_normal((2, 300))
    found = proximal.search(fast, z, exact, fast.labels(exact), sigma)
    assert len(found.contested) > 0
    mesh, labels = np.mgrid[-10:10:100j, -10:10:100j].reshape(2, -1), plain.labels(exact)
    for i in [*found.contested, *range(0, 300, 6)]:

        def cost(h, i=i):
            h = h.reshape(2, -1)
            own = labels[:, [i] * h.shape[1]]
            return ((h - z[:, [i]]) ** 2).sum(0) / 2 + sigma * plain.value(h, own)

        best = minimize(lambda h: cost(h)[0], mesh[:, cost(mesh).argmin()])
        assert cost(found.shift[:, i] + z[:, i])[0] == pytest.approx(found.cost[i])
        assert found.cost[i] <= best.fun + 1e-6


def test_a_huge_sigma_gives_linear_regression():
    """Then h* is the label, and the conjugates have closed forms."""
    prior = prior_for(hd.Problem(hd.MarchenkoPastur(0.1), 0.3, 0.01, beta=0.3, target_beta=0.3))
    hats = prior.channel((16, 10, 26)).conjugates(0.3, Scores(0.6, 0.2), 1e9)
    expected = [1.2, 1.2, 1.2 * (0.4**2 * 1.1 + 0.2)]
    assert [1e9 * hats.m_hat, 1e9 * hats.sigma_hat, 1e18 * hats.q_hat] == pytest.approx(
        expected, rel=1e-5
    )
