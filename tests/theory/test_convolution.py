import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdattention as hd
from hdattention.theory import equations
from hdattention.theory.convolution import subordination
from hdattention.theory.convolution.convolution import Convolution
from hdattention.theory.convolution.integrals import diagonal, moments, squared_slope

D = 500
TARGETS = [
    hd.MarchenkoPastur(0.3),
    hd.MarchenkoPastur(2),
    hd.PowerLaw(0.75, D),
    hd.Eigenvalues([3] * 100 + [1] * 100 + [0] * 300),
]


def overlap(law, epsilon, stats):
    return equations.m(1, law.delta, epsilon, stats.I, stats.J, stats.K)


def noisy_copy(target, delta):
    rng = np.random.default_rng(0)
    S0, noise = target.sample(D, rng), rng.standard_normal((D, D))
    return S0, *np.linalg.eigh(S0 + delta * (noise + noise.T) / np.sqrt(2 * D))


@pytest.mark.parametrize("target", TARGETS, ids=repr)
@pytest.mark.parametrize("delta", [0.2, 1.0])
def test_against_a_sampled_matrix(target, delta):
    law = Convolution(target, delta)
    S0, x, vectors = noisy_copy(target, delta)
    assert np.abs(law.cdf(x) - (np.arange(D) + 0.5) / D).max() < 0.01
    assert law.support[0, 0] == pytest.approx(x[0], abs=0.06)
    assert law.top == pytest.approx(x[-1], rel=0.04)
    for epsilon in (0.5 * delta, 0.6 * law.top):
        kept = np.maximum(x - epsilon, 0)
        R = (vectors * kept) @ vectors.T
        stats = moments(law, epsilon)
        expected = [np.mean(kept), np.mean(kept**2), np.sum(R * S0) / D, np.sum((R - S0) ** 2) / D]
        assert [stats.I, stats.J, overlap(law, epsilon, stats), stats.error] == pytest.approx(
            expected, rel=0.05
        )
        i, j = np.triu_indices(D, 1)
        slopes = (kept[i] - kept[j]) / (x[i] - x[j])
        assert pytest.approx(slopes.mean(), rel=0.05) == stats.K
        assert squared_slope(law, epsilon, stats.rank) == pytest.approx(
            np.mean(slopes**2), rel=0.05
        )


def test_known_digits():
    stats = moments(Convolution(hd.MarchenkoPastur(0.5), 0.57), 0.068)
    expected = [1.64417122, 0.79059025, 0.64466287, 0.71563512]
    assert [stats.J, stats.I, stats.rank, stats.K] == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("delta", [1e-6, 1, 1e3])
def test_zero_target_is_a_semicircle(delta):
    law = Convolution(hd.Eigenvalues([0, 0]), delta)
    x = np.linspace(-1.9, 1.9, 9)
    assert law.support / delta == pytest.approx(np.array([[-2, 2]]))
    assert delta * law.pdf(delta * x) == pytest.approx(np.sqrt(4 - x**2) / (2 * np.pi))
    cubed = sum(dx @ (-G.imag / np.pi) ** 3 for _, G, dx in law.quadrature())
    assert delta**2 * cubed == pytest.approx(3 / (4 * np.pi**2))
    stats = moments(law, 0.0)
    expected = [0.5, 4 / (3 * np.pi), 0.5, 0.5]
    assert [stats.rank, stats.I / delta, stats.J / delta**2, stats.K] == pytest.approx(expected)


@given(st.sampled_from(TARGETS), st.floats(0.05, 5), st.floats(0.01, 0.95))
def test_K_is_the_derivative_of_J(target, delta, height):
    epsilon = height * Convolution(target, delta).top
    below, here, above = (
        moments(Convolution(target, delta * np.sqrt(1 + step)), epsilon)
        for step in (-1e-4, 0, 1e-4)
    )
    assert (above.J - below.J) / (2e-4 * delta**2) == pytest.approx(here.K, rel=1e-4)


def test_binning_a_long_list_keeps_the_transform():
    target = hd.PowerLaw(0.8, 100_000)
    assert len(target.atoms[0]) < 500
    w = target.values[[10, 1000, 50_000]] * (1 + 0.3j)
    exact = np.mean(1 / (w[:, None] - target.values), axis=1)
    assert [subordination.stieltjes(target.law, point)[0] for point in w] == pytest.approx(
        exact, rel=1e-4
    )
    assert target.second_moment == pytest.approx(1)


@pytest.mark.parametrize("target", TARGETS, ids=repr)
def test_a_narrow_cut_against_a_sampled_matrix(target):
    law, width, epsilon = Convolution(target, 0.6), 0.1, 0.2
    S0, x, vectors = noisy_copy(target, 0.6)
    kept = np.where(np.arange(D) >= D - width * D, x - epsilon, 0)
    R, stats = (vectors * kept) @ vectors.T, moments(law, epsilon, width)
    assert (stats.rank, stats.cut) == pytest.approx((width, x[kept > 0].min()), rel=0.03)
    expected = [np.mean(kept), np.mean(kept**2), np.sum(R * S0) / D]
    assert [stats.I, stats.J, overlap(law, epsilon, stats)] == pytest.approx(expected, rel=0.05)
    values, axes = np.linalg.eigh(S0)
    along = np.einsum("ij,ij->j", axes, R @ axes)[-50:]
    ours = diagonal(law, epsilon, stats.cut, np.minimum(values, target.support[-1, 1])[-50:])
    assert ours.mean() == pytest.approx(along.mean(), rel=0.05)


@given(st.sampled_from(TARGETS[2:]), st.floats(-5, 20), st.floats(1e-3, 5))
def test_the_compiled_transform_is_the_plain_sum(target, real, imaginary):
    w, (positions, weights) = complex(real, imaginary), target.atoms
    expected = weights @ (1 / (w - positions)), -weights @ (w - positions) ** -2
    assert subordination.stieltjes(target.law, w) == pytest.approx(expected, rel=1e-10)


@given(st.sampled_from(TARGETS), st.floats(0.05, 5), st.floats(0.01, 0.95), st.floats(0.05, 1))
def test_both_sides_of_the_cut_agree(target, delta, height, width):
    law = Convolution(target, delta)
    one, other = (moments(law, height * law.top, width, above=side) for side in (False, True))
    assert vars(one) == pytest.approx(vars(other), abs=1e-6 * (1 + delta**2))
