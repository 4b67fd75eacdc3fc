"""Strong modes are kept apart by default."""

import numpy as np
import pytest

import hdattention as hd

SPIKE = hd.Problem(hd.Eigenvalues([8] + [0] * 63), alpha=0.3, weight_decay=0.3, noise=0.5)
STEEP = SPIKE.replace(target=hd.PowerLaw(1.5, 64))


@pytest.mark.parametrize(
    ("changes", "modes"),
    [
        ({}, 1),
        ({"target": hd.Eigenvalues([5, 5, 4] + [0.1] * 61)}, 3),
        ({"target": hd.Matrix(np.diag([0, 8] + [0] * 62))}, 1),
        ({"weight_decay": 0, "alpha": 0.02}, 1),
        ({"target": hd.Eigenvalues([1] * 64)}, 0),
        ({"target": hd.MarchenkoPastur(0.1)}, 0),
        ({"target": hd.Eigenvalues([2, 0])}, 0),
    ],
    ids=str,
)
def test_the_number_of_modes_comes_from_the_target(changes, modes):
    assert hd.solve(SPIKE.replace(**changes)).modes == modes


@pytest.mark.parametrize("changes", [{"model": "direct"}, {"inputs": "sphere"}], ids=str)
def test_without_a_better_theory_the_caveat_stays(changes):
    with pytest.warns(hd.CaveatWarning, match="dominant mode") as caught:
        assert hd.solve(SPIKE.replace(**changes)).modes == 0
    assert "auto" not in str(caught[0].message)


@pytest.mark.parametrize("problem", [SPIKE, STEEP], ids=["spike", "steep"])
def test_the_default_meets_training_where_the_papers_theory_is_low(problem):
    trained = hd.sweep(problem, seeds=4, workers=1)["test_error"].mean()
    assert hd.solve(problem).test_error == pytest.approx(trained, rel=0.05)
    assert hd.solve(problem, modes=0).test_error < 0.95 * trained


def test_curves_and_searches_have_the_same_default():
    solution = hd.solve(SPIKE)
    row = hd.learning_curve(SPIKE, alpha=[0.2, 0.3]).iloc[1]
    assert (row.modes, row.test_error) == (1, pytest.approx(solution.test_error, rel=1e-5))
    assert hd.best_weight_decay(SPIKE).modes == 1
    assert hd.samples_needed(SPIKE, solution.test_error) == pytest.approx(0.3, rel=0.01)


@pytest.mark.parametrize("alpha", [0.04, 1])
def test_no_weight_decay_is_the_limit_from_above(alpha):
    soft = SPIKE.replace(alpha=alpha, beta=0.3, target_beta=0.3)  # so that no label is saturated
    limit, near = (hd.solve(soft.replace(weight_decay=x)) for x in (0, 1e-7))
    assert [limit.test_error, limit.q] == pytest.approx([near.test_error, near.q], rel=0.02)


def test_clean_labels_still_give_perfect_recovery():
    best = hd.best_weight_decay(SPIKE.replace(noise=0))
    assert (best.problem.weight_decay, best.test_error, best.rank) == (0, 0, 1 / 64)


def test_the_error_of_a_default_solution_can_be_split():
    solution = hd.solve(STEEP.replace(weight_decay=0.5))
    parts = hd.decompose(solution)
    assert solution.modes > 0 and solution.epsilon > 1.4 * solution.delta
    assert parts.floor == pytest.approx(solution.test_error - solution.excess_error)
    assert abs(parts.remainder) < 0.25 * solution.excess_error


def test_modes_is_a_count_or_auto():
    for modes in ("all", -1, 1.5, None):
        with pytest.raises(hd.InputError, match="modes"):
            hd.solve(SPIKE, modes=modes)
