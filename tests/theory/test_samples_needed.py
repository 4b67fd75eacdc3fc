import numpy as np
import pytest

import hdattention as hd

BASE = hd.Problem(hd.MarchenkoPastur(0.5), alpha=1, weight_decay=0.01, noise=0.5)


@pytest.mark.parametrize("changes", [{}, {"model": "untied", "weight_decay": 0.03}], ids=str)
def test_it_inverts_the_learning_curve(changes, tmp_path):
    problem = BASE.replace(**changes)
    goal = hd.solve(problem.replace(alpha=0.7)).test_error
    found = hd.samples_needed(problem, goal, store=tmp_path)
    assert found == pytest.approx(0.7, rel=5e-3)
    assert hd.samples_needed(problem, goal, store=tmp_path) == found


def test_the_best_weight_decay_needs_fewer():
    alpha = hd.samples_needed(BASE, 0.12, weight_decay="best")
    assert alpha < hd.samples_needed(BASE, 0.12)
    assert hd.best_weight_decay(BASE.replace(alpha=alpha)).test_error == pytest.approx(0.12, 1e-3)


def test_it_lies_beyond_a_peak_that_the_curve_passes_again():
    problem = BASE.replace(model="direct", loss="linear", tokens=1, noise=0.1, weight_decay=1e-4)
    curve = hd.learning_curve(problem, alpha=np.geomspace(0.1, 2, 200))
    goal = 0.95 * curve["test_error"][curve["alpha"] > 0.45].max()
    assert curve["test_error"][curve["alpha"] < 0.45].min() < goal
    last = curve["alpha"][curve["test_error"] > goal].max()
    assert hd.samples_needed(problem, goal) == pytest.approx(last, rel=0.02)


def test_goals_that_need_no_samples_or_too_many():
    assert hd.samples_needed(BASE, 10) == 0
    solution = hd.solve(BASE)
    floor = f"{solution.test_error - solution.excess_error:.3f}"
    with pytest.raises(hd.InputError, match=f"noise floor, {floor[:4]}"):
        hd.samples_needed(BASE, 0.05)
    with pytest.raises(hd.InputError, match="levels off"):
        hd.samples_needed(BASE.replace(width=0.05), 0.1)
    with pytest.raises(hd.InputError, match="best"):
        hd.samples_needed(BASE, 0.1, weight_decay=0.3)
