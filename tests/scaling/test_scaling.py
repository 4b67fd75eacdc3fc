import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import linregress

import hdattention as hd
from hdattention import scaling

PROBLEM = hd.Problem(hd.PowerLaw(1, 60), alpha=1, weight_decay=0.7, noise=0.5)


@pytest.mark.parametrize(("decay", "scaled"), [(0.7, True), (0.02, False)])
def test_a_mode_is_learned_just_after_its_onset_and_not_before(decay, scaled):
    found = scaling.onsets(PROBLEM.replace(weight_decay=decay), 3, scaled_decay=scaled)
    for mode, n in enumerate(found):
        for factor, count in [(0.98, mode), (1.02, mode + 1)]:
            alpha = factor * n / 60**2
            near = PROBLEM.replace(alpha=alpha, weight_decay=decay * (alpha**0.5 if scaled else 1))
            assert hd.learned_spectrum(hd.solve(near, modes=0)).modes["learned"].sum() == count


def test_equal_modes_emerge_together_and_an_absent_one_never():
    problem = PROBLEM.replace(target=hd.Eigenvalues([4, 4] + [0] * 30))
    first, second, third = scaling.onsets(problem, 3)
    assert first == second < third == np.inf


@pytest.mark.parametrize(
    ("name", "d", "alpha", "decay"),
    [
        ("nothing learned", 10**4, 1e-2, 1e3),
        ("classical", 10**4, 1e2, 1e-2),
        ("thresholded", 10**5, 1e2, 3e2),
        ("shrunk", 10, 1e9, 1e6),
    ],
)
def test_the_solver_has_the_exponent_of_its_regime(name, d, alpha, decay):
    found = scaling.regime(alpha * d**2, d, decay, 1.25)
    assert found.name == name and found.margin >= 1
    problem = PROBLEM.replace(target=hd.PowerLaw(1.25, d), weight_decay=decay)
    low, high = (hd.solve(problem.replace(alpha=alpha * k), modes=0).weight_error for k in (1, 2))
    assert np.log2(high / low) == pytest.approx(found.exponent, abs=0.05)


@given(st.floats(0, 20), st.floats(1, 7), st.floats(-8, 8), st.floats(0.51, 3), st.booleans())
def test_every_point_has_a_regime(log_n, log_d, log_decay, gamma, scaled):
    assert (
        scaling.regime(10**log_n, 10**log_d, 10**log_decay, gamma, scaled_decay=scaled).margin >= 0
    )


def test_without_weight_decay_the_error_falls_rises_and_falls():
    names = [scaling.regime(n, 1e6, 0, 1).name for n in (1e5, 1e7, 1e11, 1e13)]
    assert names == ["nothing learned", "emerging", "overfitting", "classical"]


def test_a_regime_is_fitted_only_a_decade_inside_its_boundaries():
    alpha = np.geomspace(0.1, 1e4, 6)
    curve = pd.DataFrame({"alpha": alpha, "d": 100, "weight_decay": 0, "gamma": 1})
    curve["weight_error"] = np.minimum(alpha**-0.9, 0.2)
    window = scaling.fit_regime(curve, "classical")
    assert window["n"].min() == pytest.approx(10 * 100**2)
    assert list(window.iloc[0][["predicted", "fitted", "decades"]]) == pytest.approx([-1, -0.9, 3])
    with pytest.raises(hd.InputError, match="needs 3 points"):
        scaling.fit_regime(curve, "shrunk")


def test_a_slope_against_scipy():
    x = np.geomspace(1, 1e3, 12)
    y = 3 * x**-0.7 * np.exp(0.1 * np.random.default_rng(0).standard_normal(12))
    fit, expected = scaling.fit_slope(x[::-1], y[::-1]), linregress(np.log(x), np.log(y))
    assert [fit.exponent, np.log(fit.prefactor), fit.standard_error] == pytest.approx(
        [expected.slope, expected.intercept, expected.stderr]
    )
    assert scaling.fit_slope([1, 10, 100], [1, 0.1, 0.001]).drift == pytest.approx(0.5)


def test_the_lasso_error_against_sampling():
    target, samples = hd.PowerLaw(1, 2000), 300
    theta = target.values / 2000**0.5
    seen = theta + np.random.default_rng(0).standard_normal((200, 2000)) / samples**0.5
    errors = [
        np.mean(np.sum((np.sign(seen) * np.maximum(np.abs(seen) - t, 0) - theta) ** 2, axis=1))
        for t in np.linspace(1.5, 3.5, 21) / samples**0.5
    ]
    assert scaling.lasso_error(target, samples) == pytest.approx(min(errors), rel=0.02)


@pytest.mark.parametrize(
    "call",
    [
        lambda: scaling.onsets(PROBLEM.replace(target=hd.MarchenkoPastur(0.5))),
        lambda: scaling.onsets(PROBLEM, 61),
        lambda: scaling.regime(100, 10, -1, 1),
        lambda: scaling.regime(100, 10, 1, 0.5),
        lambda: scaling.fit_slope([1, 2], [1, 2]),
        lambda: scaling.fit_slope([1, 2, 3], [1, 2]),
        lambda: scaling.fit_slope([1, 2, 3], [1, np.nan, 2]),
        lambda: scaling.lasso_error(PROBLEM.target, 0),
    ],
)
def test_refusals(call):
    with pytest.raises(hd.InputError):
        call()
