import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdattention as hd
from hdattention.theory import scalar

SHAPES = [math.tanh, math.expm1, lambda x: x**3, lambda x: math.copysign(1, x) if x else 0.0]


@given(st.sampled_from(SHAPES), st.floats(-3, 3), st.floats(0.1, 20), st.floats(0.1, 20))
def test_a_root_is_found_to_its_precision(shape, root, left, right):
    found = scalar.root(lambda x: shape(x - root), root + right, root - left, 1e-9)
    assert found == pytest.approx(root, abs=1e-9)


def test_a_root_must_be_bracketed():
    with pytest.raises(hd.ConvergenceError):
        scalar.root(math.exp, 0, 1, 1e-9)


@given(st.sampled_from([abs, math.cosh, lambda x: x**4]), st.floats(-3, 3), st.floats(0, 1))
def test_a_minimum_is_found_inside_a_range_or_at_its_end(shape, place, share):
    low = place - 4 * share
    assert scalar.minimum(lambda x: shape(x - place), low, low + 4, 1e-5)[0] == pytest.approx(
        place, abs=1e-5
    )
    assert scalar.minimum_near(lambda x: shape(x - place), 5, 6, 1e-6)[0] == pytest.approx(
        place, abs=1e-4
    )
