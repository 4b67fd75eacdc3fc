import numpy as np
import pytest
from scipy.special import softmax

import hdattention as hd
from hdattention.model.losses import LOSSES, Square
from hdattention.support.compiled import exp
from hdattention.theory import equations
from hdattention.theory.channel import descent_kernel, nodes, proximal
from hdattention.theory.channel.gaussian import Scores
from hdattention.theory.channel.patterns import patterns
from hdattention.theory.channel.plain import Pair, Readout
from hdattention.theory.channel.readout import make_readout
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
    _, gradient, hessian = plain.derivatives(h, labels)
    up, down = (plain.derivatives(point, labels) for point in (nudged, 2 * h - nudged))
    assert (up[0] - down[0]) / 2e-5 == pytest.approx((gradient * direction).sum(0), abs=1e-6)
    expected = np.einsum("ijn,jn->in", hessian, direction)
    assert (up[1] - down[1]) / 2e-5 == pytest.approx(expected, abs=1e-6)

    here, there = (fast.derivatives(point, fast.labels(other)) for point in (h, nudged))
    assert there[0] - here[0] == pytest.approx(up[0] - plain.value(h, labels), abs=1e-11)
    assert here[1] == pytest.approx(gradient, abs=1e-11)
    assert here[2] == pytest.approx(hessian, abs=1e-11)
    assert fast.value(h, fast.labels(other)) == pytest.approx(plain.value(h, labels))


@pytest.mark.parametrize(("loss", "tokens", "symmetric"), CASES, ids=str)
def test_the_coordinates_are_orthonormal_and_reveal_what_the_loss_counts(loss, tokens, symmetric):
    plain = readouts(loss, tokens, symmetric)[1]
    assert np.einsum("iab,jab->ij", *[plain.patterns] * 2) == pytest.approx(2 * np.eye(plain.size))
    h = np.random.default_rng(0).standard_normal((plain.size, 1))
    hessian = plain.derivatives(h, plain.labels(h))[2][..., 0]
    assert np.linalg.matrix_rank(hessian, tol=1e-10) == loss.revealed(tokens, symmetric)


def test_two_coordinates_carry_the_whole_loss_at_two_tokens():
    H, H0 = np.random.default_rng(1).standard_normal((2, 2, 2, 10))
    expected = ((softmax(0.7 * H, axis=1) - softmax(0.7 * H0, axis=1)) ** 2).sum(axis=(0, 1))
    pair = readouts(Square(), 2, False, 0.7)[0]
    h, h0 = (np.tensordot(pair.patterns / 2, scores) for scores in (H, H0))
    assert pair.value(h, pair.labels(h0)) == pytest.approx(expected)


def test_both_factorizations_are_a_linear_solve():
    root, right = np.random.default_rng(0).standard_normal((2, 6, 6, 9))
    hessian, right = np.einsum("ikn,jkn->ijn", root, root, order="C"), right[0].copy()
    expected = np.linalg.solve(np.eye(6) + 0.7 * hessian.T, right.T[..., None])[..., 0].T
    assert proximal.substitute(*proximal.factor(hessian, 0.7), right) == pytest.approx(expected)
    descent_kernel.factor(hessian, 0.7, np.ones(9))
    descent_kernel.substitute(hessian, right)
    assert right == pytest.approx(expected)


def far_from_their_labels(size, count):
    rng = np.random.default_rng(2)
    exact = 1.3 * rng.standard_normal((size, count))
    return exact, exact + 1.8 * rng.standard_normal((size, count))


@pytest.mark.parametrize(("loss", "tokens", "symmetric"), CASES, ids=str)
def test_the_compiled_descent_takes_the_steps_of_numpys(loss, tokens, symmetric):
    fast, plain = readouts(loss, tokens, symmetric)
    exact, z = far_from_their_labels(fast.size, 400 if tokens == 2 else 120)
    ours, theirs = (each.descend(z, each.labels(exact), exact - z, 20.0) for each in (fast, plain))
    assert ours.shift == pytest.approx(theirs.shift, abs=1e-6)
    assert ours.firmness == pytest.approx(theirs.firmness, rel=1e-4, abs=1e-4)
    h = z + ours.shift
    responses = [np.array(each.response(h, each.labels(exact), 20.0)) for each in (fast, plain)]
    assert responses[0] == pytest.approx(responses[1], rel=1e-6, abs=1e-9)


def test_the_pair_in_numpy_is_the_compiled_one():
    fast = readouts(Square(), 2, True)[0]
    plain, (exact, z) = Pair(Square(), fast.beta, fast.patterns), far_from_their_labels(2, 20)
    both = (each.derivatives(z, each.labels(exact)) for each in (fast, plain))
    for ours, theirs in zip(*both, strict=True):
        assert ours == pytest.approx(theirs, abs=1e-12)


def test_the_descent_ends_where_many_short_steps_from_the_label_do():
    """That is often not the lowest minimum."""
    readout, sigma = readouts(Square(), 2, True, 1.0)[0], 60.0
    exact, z = far_from_their_labels(2, 1000)
    labels, h = readout.labels(exact), exact.copy()
    for _ in range(3000):
        h -= (h - z + sigma * readout.derivatives(h, labels)[1]) / (1 + 2 * sigma)
    found, other = (readout.descend(z, labels, start, sigma) for start in (exact - z, 0 * z))
    same = np.abs(z + found.shift - h).max(axis=0) < 0.02
    assert same.mean() > 0.98

    def cost(shift):
        return (shift**2).sum(axis=0) / 2 + sigma * readout.value(z + shift, labels)

    assert np.sum(same & (cost(other.shift) < cost(found.shift) - 0.1)) >= 10


def test_the_hats_do_not_depend_on_what_the_channel_saw_before():
    prior = prior_for(hd.Problem(hd.MarchenkoPastur(0.5), 0.22, 1e-5, 0.5))
    used, fresh, scores = prior.channel((20, 24, 26)), prior.channel((20, 24, 26)), Scores(1.2, 3.0)
    for factor in (0.92, 1.0):
        hats = used.hats(0.22, Scores(1.2, 3.0 * factor), 115 * factor)
    expected = fresh.hats(0.22, scores, 115)
    assert [hats.q_hat, hats.sigma_hat] == pytest.approx([expected.q_hat, expected.sigma_hat], 1e-7)


def test_the_hats_are_the_chapters_formulas():
    rng, (Q, m, q), alpha = np.random.default_rng(0), (1.75, 1.2, 1.4), 0.3
    g, u, zeta = rng.standard_normal((3, 2, 50))
    z0, weights, sigma = Q**0.5 * u, np.full(50, 1 / 50), (q - m**2 / Q) ** 0.5
    z = equations.z(z0, zeta, m / Q, sigma)
    sigma_hat = equations.sigma_hat(alpha, g, zeta, sigma, weights)
    m_hat = equations.m_hat(alpha, g, z0, Q, m / Q, sigma_hat, weights)
    mean = 2 * alpha / 50 / (Q * q - m**2)
    assert m_hat.sum() == pytest.approx(mean * np.sum(g * (q * z0 - m * z)))
    assert sigma_hat.sum() == pytest.approx(-mean * np.sum(g * (Q * z - m * z0)))


@pytest.mark.parametrize("order", [20, 100, 102, 600])
def test_a_gauss_rule_of_any_order_has_the_gaussians_moments(order):
    rule = nodes.gauss(1, order // 2 * 2, 8, 60)
    assert rule.weights @ np.cos(2 * rule.label[0]) == pytest.approx(np.exp(-2), rel=1e-7)


def test_a_huge_sigma_gives_linear_regression():
    """Then h* is the label, and the conjugates have closed forms."""
    prior = prior_for(hd.Problem(hd.MarchenkoPastur(0.1), 0.3, 0.01, beta=0.3, target_beta=0.3))
    hats = prior.channel((16, 10, 26)).hats(0.3, Scores(0.6, 0.2), 1e9)
    expected = [1.2, 1.2, 1.2 * (0.4**2 * 1.1 + 0.2)]
    assert [1e9 * hats.m_hat, 1e9 * hats.sigma_hat, 1e18 * hats.q_hat] == pytest.approx(
        expected, rel=1e-5
    )
