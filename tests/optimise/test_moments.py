"""The preconditioner for tokens that are not white."""

from itertools import islice

import numpy as np
import pytest

import hdattention as hd
from hdattention.model.head import Head
from hdattention.model.students import make_student
from hdattention.optimise.iterate import penalised
from hdattention.optimise.lbfgs import lbfgs
from hdattention.optimise.preconditioners import preconditioner_for
from hdattention.training.scores import Scoring, key_moment

D = 12
RNG = np.random.default_rng(0)
AXES = np.linalg.qr(RNG.standard_normal((D, D))).Q
KEYS = (AXES * np.geomspace(1, 300, D)) @ AXES.T
MEAN = 30 * RNG.standard_normal(D)
QUERIES = KEYS + np.outer(MEAN, MEAN)


def steps_to_the_minimum(student, preconditioner):
    """Of ½⟨S − S0, Cq (S − S0) Ck⟩ and the penalty, and the value there."""
    rng = np.random.default_rng(1)
    S0 = student.matrix(0.1 * rng.standard_normal(student.shape))

    def objective(V, exact=False):
        S = student.matrix(V)
        G = QUERIES @ (S - S0) @ KEYS
        return penalised(student, V, S, np.vdot(S - S0, G) / 2, student.pullback(V, G), G)

    start = objective(0.03 * rng.standard_normal(student.shape))
    values = np.array([p.value for p in islice(lbfgs(objective, start, preconditioner), 1000)])
    return np.argmax(values < (1 + 1e-4) * values[-1]) + 1, values[-1]


@pytest.mark.parametrize("heads", [1, 2])
@pytest.mark.parametrize("model", ["untied", "tied", "direct"])
def test_it_saves_most_steps_for_every_student(model, heads):
    student = make_student(Head(1.0, model, heads=heads), D)
    steps, value = steps_to_the_minimum(student, preconditioner_for(student, QUERIES, KEYS))
    blind_steps, blind_value = steps_to_the_minimum(student, preconditioner_for(student, None))
    assert steps < blind_steps / 3
    assert value < (1 + 1e-6) * blind_value


def test_the_keys_own_moment_matters():
    student = make_student(Head(1.0, "untied"), D)
    own, _ = steps_to_the_minimum(student, preconditioner_for(student, QUERIES, KEYS))
    borrowed, _ = steps_to_the_minimum(student, preconditioner_for(student, QUERIES))
    assert own < borrowed


def test_a_softmax_does_not_see_the_mean_of_keys_unless_they_turn():
    x = MEAN + RNG.multivariate_normal(np.zeros(D), KEYS, (5000, 3))
    scoring = Scoring(np.eye(3), QUERIES, shift=True)
    np.testing.assert_allclose(key_moment(scoring, x), KEYS, atol=0.05 * KEYS.max())
    assert key_moment(scoring._replace(shift=False), x) is None
    assert key_moment(scoring._replace(rotary=hd.Rotary(100)), x) is None


@pytest.mark.parametrize("model", ["untied", "tied", "direct"])
def test_simulate_comes_to_rest_soon_on_tokens_with_a_large_mean(model):
    tokens = hd.Tokens.from_array(10 + np.random.default_rng(0).standard_normal((2000, D)))
    target = hd.MarchenkoPastur(0.5)
    problem = hd.Problem(target, 3, 0.3, 0.5, 3, inputs=tokens, model=model, target_beta=0.1)
    assert hd.simulate(problem, D, max_steps=200).converged
