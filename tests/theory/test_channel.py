import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax

import hdattention as hd
from hdattention.theory import proximal
from hdattention.theory.channel import Channel, Scores
from hdattention.theory.loss import PairLoss, SequenceLoss, make_loss
from hdattention.theory.nodes import make_rule


@pytest.mark.parametrize("tokens", [2, 3, 5])
def test_derivatives_match_finite_differences(tokens):
    loss = make_loss(tokens, 1.3)
    h, other, direction = np.random.default_rng(0).standard_normal((3, loss.size, 20))
    labels = loss.attention(other)
    _, gradient, hessian = loss.derivatives(h, labels)
    up, down = (loss.derivatives(h + step * direction, labels) for step in (1e-5, -1e-5))
    assert (up[0] - down[0]) / 2e-5 == pytest.approx((gradient * direction).sum(0), abs=1e-7)
    expected = np.einsum("ijn,jn->in", hessian, direction)
    assert (up[1] - down[1]) / 2e-5 == pytest.approx(expected, abs=1e-6)


def test_two_tokens_in_closed_form_are_the_general_loss():
    h, other = np.random.default_rng(1).standard_normal((2, 3, 10))
    basis = np.array([[0.5, -(0.5**0.5), 0.5], [0.5**0.5, 0, -(0.5**0.5)]])
    assert basis @ basis.T == pytest.approx(np.eye(2))

    def attention(h):
        return softmax(0.7 * np.array([[2**0.5 * h[0], h[1]], [h[1], 2**0.5 * h[2]]]), axis=1)

    expected = ((attention(h) - attention(other)) ** 2).sum(axis=(0, 1))
    pair, general = PairLoss(0.7), SequenceLoss(0.7, 2)
    assert general.value(h, general.attention(other)) == pytest.approx(expected)
    assert pair.value(basis @ h, pair.attention(basis @ other)) == pytest.approx(expected)


def test_search_finds_the_global_minimum_among_several():
    loss, sigma = PairLoss(1.0), 60.0
    rng = np.random.default_rng(2)
    exact = 1.3 * rng.standard_normal((2, 300))
    z = exact + 1.8 * rng.standard_normal((2, 300))
    labels = loss.attention(exact)
    found = proximal.search(loss, z, exact, labels, sigma)
    assert len(found.contested) > 0
    mesh = np.mgrid[-10:10:150j, -10:10:150j].reshape(2, -1)
    for i in [*found.contested, *range(0, 300, 3)]:

        def cost(h, i=i):
            h = h.reshape(2, -1)
            return ((h - z[:, [i]]) ** 2).sum(0) / 2 + sigma * loss.value(h, labels[:, [i]])

        best = minimize(lambda h: cost(h)[0], mesh[:, cost(mesh).argmin()])
        assert found.cost[i] <= best.fun + 1e-6


def test_a_huge_sigma_gives_linear_regression():
    """Then h* is the label, and the conjugates have closed forms."""
    problem = hd.Problem(hd.MarchenkoPastur(0.1), 0.3, 0.01, beta=0.3, target_beta=0.3)
    channel = Channel(problem, make_rule(2, 1, 1, 1))
    hats = channel.conjugates(0.3, Scores(0.6, 0.2), 1e9)
    expected = [1.2, 1.2, 1.2 * (0.4**2 * 1.1 + 0.2)]
    assert [1e9 * hats.m_hat, 1e9 * hats.sigma_hat, 1e18 * hats.q_hat] == pytest.approx(
        expected, rel=1e-5
    )
