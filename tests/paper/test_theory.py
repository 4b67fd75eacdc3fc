"""The theory against the authors' published numbers, and against a separate implementation.

A constant that is not marked as published comes from that implementation, which was written for
this project from the equations alone and shares no code with the library.
"""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import minimize_scalar
from scipy.special import expit

import hdattention as hd
from hdattention.api.curves import trace

BASE = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.1, weight_decay=0.01, noise=0.5)


def test_a_separate_implementation(reference):
    fields = ["alpha", "weight_decay", "noise", "tokens", "beta", "target_beta", "model"]
    for index, row in reference("solver_values.csv").iterrows():
        power_law = row.target == "power_law"
        target = (
            hd.PowerLaw(row.parameter, row.d) if power_law else hd.MarchenkoPastur(row.parameter)
        )
        solution = hd.solve(hd.Problem(target, **row[fields]), modes=0)
        for name, expected in row["m":"replicon"].dropna().items():
            tolerance = 0.1 if name == "replicon" else 0.003
            assert getattr(solution, name) == pytest.approx(expected, rel=tolerance), (index, name)


def test_a_separate_implementation_on_the_peak(reference):
    for row in reference("peak_values.csv").itertuples():
        problem = hd.Problem(hd.MarchenkoPastur(row.kappa0), row.alpha, row.weight_decay, row.noise)
        solution = hd.solve(problem.replace(beta=row.beta, target_beta=row.beta))
        assert [solution.test_error, solution.m] == pytest.approx(
            [row.test_error, row.m], rel=0.015
        )
        assert solution.q == pytest.approx(row.q, rel=0.03)


def test_one_point_of_the_peak():
    solution = hd.solve(BASE.replace(alpha=0.22, weight_decay=1e-5))
    assert [solution.test_error, solution.m] == pytest.approx([0.42433, 2.1186], rel=0.015)


def test_published_state_evolution(reference):
    table = reference("published_theory.csv").query("trusted")
    rows = trace(
        [BASE.replace(alpha=r.alpha, weight_decay=r.weight_decay) for r in table.itertuples()]
    )
    assert not any(row["error"] for row in rows)
    tolerances = {"m": 0.015, "q": 0.015, "sigma": 0.025, "test_error": 0.025, "train_loss": 0.04}
    for name, tolerance in tolerances.items():
        ours = np.array([row[name] for row in rows], dtype=float)
        given = table[name] > 0
        gaps = np.abs(ours[given] / table[name][given].to_numpy() - 1)
        assert gaps.max() <= tolerance, name
        assert np.median(gaps) < 0.006, name


def test_published_singular_values(reference):
    table = reference("published_singular_values.csv").query("singular_value > 0.1")
    for alpha, rows in table.groupby("alpha"):
        spectrum = hd.learned_spectrum(hd.solve(BASE.replace(alpha=alpha)))
        assert np.abs(spectrum.cdf(rows.singular_value**2) - rows["quantile"]).max() <= 0.015


def test_published_bayes_error(reference):
    for row in reference("published_bayes.csv").itertuples():
        floor = hd.bayes_optimal(BASE.replace(alpha=row.alpha, noise=0))
        assert floor.mse == pytest.approx(row.mmse, abs=0.001)


def digits(text):
    """The number, give or take one in its last digit."""
    return pytest.approx(float(text), abs=1.0001 * 10 ** -len(text.split(".")[1]))


def pair_error(gain, variance, signal, noise):
    """The test error at T = 2 of S = gain S0 + an independent part of this variance.

    Each row's softmax is a sigmoid of H_aa − H_ab, which has three times the variance of H_ab.
    """
    z, weights = np.polynomial.hermite_e.hermegauss(80)
    shared, own, other = np.ix_(*[3**0.5 * z] * 3)
    student = expit(gain * signal**0.5 * shared + variance**0.5 * own)
    target = expit(signal**0.5 * shared + (noise / 2) ** 0.5 * other)
    return 4 * (student - target) ** 2 @ weights @ weights @ weights / weights.sum() ** 3


def test_the_zero_phase():
    assert hd.solve(BASE.replace(weight_decay=0.5083)).q > 0
    zero = hd.solve(BASE.replace(weight_decay=0.5087), accuracy=1e-5)
    assert (zero.q, zero.rank, zero.test_error) == (0, 0, digits("0.4439"))
    assert pair_error(0, 0, 1.5, 0.5) == digits("0.4439")


def test_vanishing_weight_decay():
    ridgeless = BASE.replace(weight_decay=0)
    assert hd.solve(ridgeless).test_error == digits("0.3303")
    assert hd.solve(ridgeless.replace(noise=0)).test_error == digits("0.1676")
    edge = hd.thresholds(ridgeless).interpolation
    assert 2 * edge == digits("0.306964")  # published with arXiv:2509.24914
    assert hd.solve(ridgeless.replace(alpha=edge)).test_error == digits("0.501")
    for alpha, q, error in [
        (0.16, "5.2", "0.494"),
        (0.19, "5.7", "0.464"),
        (0.22, "5.8", "0.429"),
    ]:
        above = hd.solve(ridgeless.replace(alpha=alpha))
        assert (above.q, above.test_error) == (digits(q), digits(error))


@pytest.mark.parametrize(
    ("kappa0", "expected"),
    [(0.05, "0.092007"), (0.2, "0.255562"), (0.5, "0.422175"), (2, "0.500000")],
)
def test_noiseless_thresholds(kappa0, expected):
    problem = BASE.replace(target=hd.MarchenkoPastur(kappa0), noise=0, weight_decay=0)
    tied, rank = hd.thresholds(problem), min(kappa0, 1)
    assert 2 * tied.perfect_recovery == digits(expected)

    def constraints(c):
        """Twice the statistical dimension of the nuclear norm's descent cone, at its best c."""
        tail = quad(lambda x: max((1 - rank) ** 0.5 * x - c, 0) ** 2 * (4 - x * x) ** 0.5, 0, 2)
        return rank * (2 - rank + c * c) + (1 - rank) * tail[0] / (2 * np.pi)

    assert minimize_scalar(constraints, bounds=(0, 2)).fun / 2 == digits(expected)
    # The free parameters of a matrix of this rank: the rank of the map from its factor to it.
    d, rng = 20, np.random.default_rng(0)
    W, nudges = (
        rng.standard_normal((d, round(rank * d))),
        rng.standard_normal((400, d, round(rank * d))),
    )
    free = np.linalg.matrix_rank((W @ nudges.mT + nudges @ W.T).reshape(400, -1))
    assert 2 * tied.bayes_recovery == pytest.approx(free / d**2, rel=1.2 / d)
    nearly = hd.thresholds(problem.replace(noise=1e-10))
    assert nearly.interpolation == pytest.approx(tied.interpolation, rel=0.01)


@pytest.mark.parametrize("alpha", [0.1, 0.2, 0.26])
def test_the_direct_model_is_least_norm_regression(alpha):
    """Gaussian measurements of a vector with d²/2 entries, inverted by the pseudo-inverse."""
    problem = BASE.replace(model="direct", alpha=alpha, noise=0, weight_decay=0)
    size, rng = 500, np.random.default_rng(0)
    truth = rng.standard_normal((size, 20))
    truth *= np.sqrt(problem.target.second_moment / (truth**2).sum(axis=0))
    sensing = rng.standard_normal((round(4 * alpha * size), size))
    miss = np.linalg.lstsq(sensing, sensing @ truth)[0] - truth
    assert hd.solve(problem).mse == pytest.approx((miss**2).sum(axis=0).mean(), rel=0.1, abs=1e-9)
    assert (alpha >= hd.thresholds(problem).perfect_recovery) == (np.abs(miss).max() < 1e-9)


def test_the_bayes_floor():
    floor = hd.bayes_optimal(BASE.replace(alpha=1))
    assert (floor.mse, floor.test_error) == (digits("0.05156"), digits("0.0885"))
    # Half the error of a draw from the posterior, which has m = Q0 − mse and the labels' variance.
    m = 1.5 - floor.mse
    assert pair_error(m / 1.5, 1.75 - m**2 / 1.5, 1.5, 0.5) / 2 == digits("0.0885")


def test_the_decomposition():
    problem = BASE.replace(target=hd.PowerLaw(1, 400), alpha=0.25)
    solution = hd.solve(problem, modes=0)
    parts = hd.decompose(hd.solve(problem.replace(weight_decay=0.1), accuracy=1e-6, modes=0))
    assert parts.best_scale == digits("0.87430")
    assert parts.floor == digits("0.084851")
    assert parts.sensitivity == digits("0.3248")
    best = minimize_scalar(pair_error, (0.8, 0.9), args=(0, 1, 0.5), tol=1e-6)
    slope = (pair_error(best.x, 1e-6, 1, 0.5) - best.fun) / 1e-6
    assert (best.x, best.fun) == (digits("0.87430"), digits("0.084851"))
    assert best.x**2 * slope == digits("0.3248")

    def overshoot(solution):
        parts = hd.decompose(solution)
        total = parts.overfitting + parts.underfitting + parts.approximation
        return total / parts.sensitivity / solution.weight_error - 1

    assert overshoot(solution) == digits("0.32")
    cleared = hd.solve(problem.replace(weight_decay=0.35), modes=0)
    assert cleared.epsilon > 2 * cleared.delta  # the noise bulk is cut off entirely
    assert abs(overshoot(cleared)) < 0.01
    assert abs(hd.decompose(cleared).remainder) < 0.12 * cleared.excess_error
