import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad

import hdattention as hd


def rotation(d, rng):
    return np.linalg.qr(rng.standard_normal((d, d)))[0]


def test_a_matrix_built_from_known_parts():
    # One outlier of size 5, turned by an angle from the mode 4; a bulk 0.5 on the hidden mode 1,
    # and 0.25 where the target has nothing.
    angle, eta = 0.3, 0.8
    v = np.array([np.cos(angle), 0, 0, np.sin(angle)])
    S, S0 = 5 * np.outer(v, v) + np.diag([0, 0.5, 0.25, 0]), np.diag([4.0, 1, 0, 0])
    U = rotation(4, np.random.default_rng(0))
    terms = hd.measure_terms(eta * U @ S @ U.T, U @ S0 @ U.T, outliers=1, eta=eta)
    assert terms.row() == pytest.approx(
        {
            "overfitting": (0.5**2 + 0.25**2) / 4,
            "underfitting": 1 / 4,
            "approximation": (25 + 16 - 40 * np.cos(angle) ** 2) / 4,
            "cross": -2 * 0.5 / 4,
        }
    )


@pytest.mark.parametrize("epsilon", [0.8, 1.5, 3.0])
@pytest.mark.parametrize("strong", [(8.0, 6.0, 4.0), (5.0, 5.0, 5.0)], ids=["apart", "equal"])
def test_a_sampled_learned_map_has_the_terms_of_random_matrix_theory(epsilon, strong):
    d, eta, s, hidden = 400, 0.7, np.array(strong), np.array([0.5, 0.3])
    rng = np.random.default_rng(1)
    S0 = np.diag(np.r_[s, hidden, np.zeros(d - 5)])
    rows = []
    for _ in range(4):
        Z = rng.standard_normal((d, d))
        x, vectors = np.linalg.eigh(S0 + (Z + Z.T) / np.sqrt(2 * d))
        S = eta * (vectors * np.maximum(x - epsilon, 0)) @ vectors.T
        rows.append(list(hd.measure_terms(S, S0, outliers=3, eta=eta).row().values()))
    over, under, approx, _ = np.mean(rows, axis=0)

    def bulk(x):
        return max(x - epsilon, 0) ** 2 * np.sqrt(4 - x**2) / (2 * np.pi)

    height, overlap = s + 1 / s - epsilon, 1 - 1 / s**2
    assert over == pytest.approx(quad(bulk, min(epsilon, 2), 2)[0], rel=0.1, abs=1e-12)
    assert under == pytest.approx(np.sum(hidden**2) / d)
    assert approx == pytest.approx(np.sum(height**2 + s**2 - 2 * height * s * overlap) / d, rel=0.1)


@settings(deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 12), st.floats(0, 1), st.floats(0.1, 10))
def test_the_terms_sum_to_the_weight_error(seed, d, share, eta):
    S, S0 = (W @ W.T for W in np.random.default_rng(seed).standard_normal((2, d, d)))
    terms = hd.measure_terms(S, S0, outliers=round(share * d), eta=eta)
    assert sum(terms.row().values()) == pytest.approx(np.sum((S / eta - S0) ** 2) / d)
    assert terms.cross <= 1e-9


def test_a_student_that_learned_nothing_only_underfits():
    terms = hd.measure_terms(np.zeros((3, 3)), np.diag([3, 0, 0]), outliers=0)
    assert list(terms.row().values()) == pytest.approx([0, 3, 0, 0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"query_key": np.ones((2, 3))}, "query_key must be a square"),
        ({"query_key": [[1, 2], [3]]}, "query_key must be a square"),
        ({"query_key": np.empty((0, 0))}, "query_key must be a square"),
        ({"query_key": [[1, 2], [0, 1]]}, "query_key must be symmetric"),
        ({"target": 1j * np.eye(2)}, "target must be a square"),
        ({"target": np.full((2, 2), np.nan)}, "target must be finite"),
        ({"target": np.eye(3)}, "target must have the shape"),
        ({"outliers": 3}, "outliers must be"),
        ({"outliers": 0.5}, "outliers must be"),
        ({"eta": 0}, "eta must be"),
    ],
)
def test_bad_input_is_refused(change, message):
    good = {"query_key": np.eye(2), "target": np.eye(2), "outliers": 1}
    with pytest.raises(hd.InputError, match=message):
        hd.measure_terms(**good | change)
