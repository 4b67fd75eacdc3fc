"""L-BFGS against the BFGS formula, and on functions whose minimum is known."""

from itertools import islice, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import rosen, rosen_der

from hdattention.optimise.iterate import Iterate
from hdattention.optimise.lbfgs import Memory, lbfgs

SIZE = 30


def objective_of(value, gradient):
    return lambda V, exact=False: Iterate(V, V, value(V), gradient(V), None)


def quadratic(curvatures):
    return objective_of(lambda V: V @ (curvatures * V) / 2, lambda V: curvatures * V)


def scaling(factors):
    return lambda direction: direction * np.float32(factors)


@given(st.integers(1, 25))
def test_the_direction_is_that_of_bfgs_updates_with_the_last_ten_steps(steps):
    rng = np.random.default_rng(steps)
    objective, diagonal = quadratic(rng.uniform(1, 10, SIZE)), rng.uniform(0.5, 2, SIZE)
    points = [objective(V) for V in rng.standard_normal((steps + 1, SIZE))]
    memory, pairs = Memory(), []
    for old, new in pairwise(points):
        memory.add(old, new)
        pairs.append((new.V - old.V, new.gradient - old.gradient))

    s, y = pairs[-1]
    H = np.diag(diagonal) * (s @ y) / (y @ (diagonal * y))
    for s, y in pairs[-10:]:
        projection = np.eye(SIZE) - np.outer(s, y) / (s @ y)
        H = projection @ H @ projection.T + np.outer(s, s) / (s @ y)
    found = memory.direction(points[-1], scaling(diagonal))
    np.testing.assert_allclose(found, -H @ points[-1].gradient, atol=1e-4)


def test_a_step_of_negative_curvature_is_not_remembered():
    hill, memory = quadratic(-np.ones(SIZE)), Memory()
    memory.add(hill(np.zeros(SIZE)), hill(np.ones(SIZE)))
    assert memory.count == 0


def test_it_goes_down_rosenbrocks_valley():
    objective = objective_of(rosen, rosen_der)
    start = objective(np.array([-1.2, 1.0]))
    points = list(islice(lbfgs(objective, start, lambda *_: scaling(1)), 100))
    assert all(new.value <= old.value for old, new in pairwise([start, *points]))
    assert pytest.approx([1, 1], abs=1e-6) == points[-1].V


def test_the_preconditioner_that_it_is_handed_undoes_a_bad_scaling():
    curvatures = np.geomspace(1, 1e6, SIZE)
    objective = quadratic(curvatures)
    start = objective(np.ones(SIZE))

    def after_five_steps(guess):
        *_, last = islice(lbfgs(objective, start, lambda *_: guess), 5)
        return last.value / start.value

    assert after_five_steps(scaling(1 / curvatures)) < 1e-12
    assert after_five_steps(scaling(1)) > 1e-4
