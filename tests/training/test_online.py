import numpy as np
import pytest

import hdattention as hd

PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), alpha=2, weight_decay=0.05, noise=0.2, width=0.25)


def sgd(problem=PROBLEM, d=12, **options):
    return hd.simulate(problem, d, optimizer="sgd", **options)


@pytest.mark.filterwarnings("error")
def test_taking_all_its_steps_is_neither_a_failure_nor_a_certificate():
    run = sgd(max_steps=7, batch_size=50, learning_rate=0.1, record=3)
    assert (run.status, run.converged, run.steps, run.rank) == ("finished", False, 7, 0.25)
    assert np.isnan(run.certificate).all()
    assert run.n == 50 * run.passes == 400
    np.testing.assert_allclose(run.history.time, np.array([0, 3, 6, 7]) * 2 * 0.1 / 0.25**0.5)
    table = hd.sweep(PROBLEM, d=12, optimizer="sgd", max_steps=2, weight_decay=[0, 0.1])
    assert list(table["status"]) == ["finished"] * 2


def test_a_run_that_diverges_still_warns():
    with pytest.warns(RuntimeWarning, match="diverged"):
        sgd(PROBLEM.replace(loss="linear"), learning_rate=10, batch_size=20)


def test_only_the_weight_decay_of_a_sample_matters():
    scaled = PROBLEM.replace(alpha=2e-6, weight_decay=5e-8)
    a, b = (sgd(problem, max_steps=5, batch_size=50) for problem in (PROBLEM, scaled))
    np.testing.assert_allclose(a.query_key, b.query_key, atol=1e-6)


def test_it_follows_the_closed_form_of_a_linear_loss():
    """With one token Φ = 2‖S − S0‖²/d, so dV/dt = (4 S0 − 4 S − ρ) V, and each mode is logistic."""
    problem = hd.Problem(hd.Matrix(np.eye(4)), 2, 1.0, tokens=1, loss="linear", width=0.25)
    run = sgd(problem, 4, batch_size=2000, learning_rate=1e-3, max_steps=600, record=50)
    growth, found = 4 - problem.penalty / problem.alpha, run.history.eigenvalues[:, 0]
    end = growth / 4
    expected = end / (1 + (end / found[0] - 1) * np.exp(-2 * growth * run.history.time))
    np.testing.assert_allclose(found, expected, rtol=0.03)


@pytest.mark.filterwarnings("ignore:the run did not converge")
def test_its_first_step_is_that_of_gradient_descent_and_the_next_has_new_samples():
    options = {"learning_rate": 0.5, "max_steps": 2, "record": True}
    online = sgd(batch_size=2 * 12**2, **options).history
    full = hd.simulate(PROBLEM, 12, optimizer="gd", **options).history
    np.testing.assert_array_equal(online.time, full.time)
    assert online.m[1] == pytest.approx(full.m[1], rel=1e-6)
    assert online.m[2] != pytest.approx(full.m[2], rel=1e-3)
