import dataclasses
import math
from fractions import Fraction

import numpy as np
import pytest

import hdattention as hd
from hdattention.model.head import Head

PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.01)


@pytest.mark.parametrize("name", ["alpha", "weight_decay", "noise", "beta", "target_beta", "width"])
@pytest.mark.parametrize("value", [-1, math.nan, math.inf, "0.5", None, True])
def test_a_bad_number_is_refused_by_name_and_value(name, value):
    with pytest.raises(hd.InputError, match=f"^{name} must be .*, not {value!r}$"):
        PROBLEM.replace(**{name: value})


@pytest.mark.parametrize(
    "change",
    [
        {"alpha": 0},
        {"tokens": 1},
        {"tokens": 2.5},
        {"tokens": 65},
        {"model": "tide"},
        {"task": "seq"},
        {"target": [1.0, 2.0]},
        {"lam": 0.1},
        {"inputs": "correlated"},
    ],
)
def test_other_bad_fields_are_refused(change):
    with pytest.raises(hd.InputError, match=next(iter(change))):
        PROBLEM.replace(**change)


@pytest.mark.parametrize("name", ["alpha", "tokens", "model", "causal"])
@pytest.mark.parametrize("digits", [400, 5000])
def test_a_number_too_large_for_a_float_is_refused_by_name(name, digits):
    for value in (10**digits, -Fraction(10**digits, 3), [10**digits]):
        with pytest.raises(hd.InputError, match=f"^{name} must be .{{,150}}$"):
            PROBLEM.replace(**{name: value})


def test_equal_problems_are_spelled_alike():
    one = PROBLEM.replace(alpha=np.int64(1), noise=-0.0, tokens=3.0)
    assert repr(one) == repr(PROBLEM.replace(alpha=1.0, tokens=3))


def test_a_head_has_what_is_trained_and_nothing_of_the_data():
    fields = {"model": "untied", "width": 0.5, "heads": 2, "beta": 3, "causal": True, "rotary": 9}
    problem = PROBLEM.replace(**fields)
    assert problem.head == Head(0.01, **fields | {"rotary": hd.Rotary(9)})
    data = {"target": hd.Product(1), "alpha": 7, "noise": 1, "tokens": 5, "inputs": "sphere"}
    assert problem.replace(**data, target_beta=2, target_heads=3).head == problem.head
    assert problem.replace(weight_decay=1).head.weight_decay == 1


def test_a_problem_is_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        PROBLEM.alpha = 1.0


def test_width_scales_the_penalty_of_factors_only():
    assert PROBLEM.replace(width=4).penalty == 0.02
    assert PROBLEM.replace(width=4, model="direct").penalty == 0.01


@pytest.mark.parametrize("tokens", [2, 3, 5])
def test_constraints_are_the_upper_triangle_less_one_shift(tokens):
    assert PROBLEM.replace(tokens=tokens).constraints == len(np.triu_indices(tokens)[0]) - 1
