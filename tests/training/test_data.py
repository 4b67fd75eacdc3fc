import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdattention as hd
from hdattention.training.data import CORRELATION, draw_noise, draw_tokens, make_dataset
from hdattention.training.options import INPUTS
from hdattention.training.scores import adjoint, scores

PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), alpha=1, weight_decay=0.01, noise=0.5, tokens=3)


@pytest.mark.parametrize("inputs", INPUTS)
def test_more_samples_extend_fewer_under_the_same_target(inputs):
    few = make_dataset(PROBLEM.replace(alpha=5), 11, 4, inputs)
    many = make_dataset(PROBLEM.replace(alpha=12, model="direct", weight_decay=1), 11, 4, inputs)
    assert (few.n, many.n, many.x.dtype) == (605, 1452, np.float32)
    np.testing.assert_array_equal(few.target, many.target)
    np.testing.assert_array_equal(few.x, many.x[: few.n])
    np.testing.assert_allclose(few.labels, many.labels[..., : few.n], atol=1e-5)
    assert not np.allclose(few.target, make_dataset(PROBLEM, 11, 5, inputs).target)


@pytest.mark.parametrize(
    ("inputs", "correlation", "beyond_three"),
    [
        ("gaussian", 0, 0.0027),
        ("rademacher", 0, 0),
        ("student", 0, 0.0117),
        ("correlated", CORRELATION, 0.0027),
    ],
)
def test_token_laws(inputs, correlation, beyond_three):
    x = draw_tokens(np.random.default_rng(0), 4000, 3, 50, inputs)
    covariance = np.einsum("nai,nbi->ab", x, x, dtype=float) / (4000 * 50)
    np.testing.assert_allclose(covariance, correlation + (1 - correlation) * np.eye(3), atol=0.025)
    assert np.mean(np.abs(x) > 3) == pytest.approx(beyond_three, rel=0.1)


def test_noise_is_symmetric_with_half_the_variance_off_the_diagonal():
    xi = draw_noise(np.random.default_rng(0), 50_000, 3, 0.5)
    np.testing.assert_array_equal(xi, xi.transpose(1, 0, 2))
    np.testing.assert_allclose(xi.var(axis=-1), 0.25 * (1 + np.eye(3)), rtol=0.03)


@given(st.integers(1, 700), st.integers(2, 4), st.integers(2, 6))
def test_scores_follow_the_definition_and_have_their_adjoint(n, T, d):
    rng = np.random.default_rng(n)
    x = draw_tokens(rng, n, T, d, "gaussian")
    S, G = rng.standard_normal((d, d)), rng.standard_normal((T, T, n))
    H = (np.einsum("nai,ij,nbj->abn", x, S, x) - np.trace(S) * np.eye(T)[..., None]) / d**0.5
    np.testing.assert_allclose(scores(x, S), H, atol=1e-4)
    assert np.vdot(adjoint(x, G, np.float64), S) == pytest.approx(np.vdot(G, H))
