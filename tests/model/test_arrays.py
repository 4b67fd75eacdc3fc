"""Arrays as people hold them."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch

import hdattention as hd
from hdattention.support.arrays import check_finite, precision, real_array

VALUES = np.array([[4.0, 1.0], [1.0, 2.0], [0.0, 3.0], [1.0, 1.0]])
HOLDERS = {
    "list": lambda x: x.tolist(),
    "integers": lambda x: x.astype(int),
    "float16": lambda x: x.astype(np.float16),
    "big-endian": lambda x: x.astype(">f4"),
    "nothing masked": np.ma.masked_invalid,
    "pandas": lambda x: pd.DataFrame(x) if x.ndim == 2 else pd.Series(x),
    "nullable": lambda x: (pd.DataFrame(x) if x.ndim == 2 else pd.Series(x)).astype("Float64"),
    "sparse": scipy.sparse.coo_array,
    "gradient": lambda x: torch.tensor(x, requires_grad=True) * 1,
    "bfloat16": lambda x: torch.tensor(x).bfloat16(),
    "sparse tensor": lambda x: torch.tensor(x).to_sparse(),
    "list of tensors": lambda x: list(torch.tensor(x, requires_grad=True).bfloat16()),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_every_holder_gives_the_same_numbers(holder):
    array = real_array(HOLDERS[holder](VALUES))
    assert type(array) is np.ndarray
    assert array.dtype == float
    assert np.array_equal(array, VALUES)


@pytest.mark.parametrize(
    "bad", [[[1, 2], [3]], "12", ["1"], [1j], [True], None, {1: 2}, [10**400], torch.ones(2) * 1j]
)
def test_what_is_not_real_numbers_gives_none(bad):
    assert real_array(bad) is None


def test_masked_and_missing_entries_are_named():
    masked = np.ma.masked_equal(VALUES, 0)
    for holder in (masked, list(masked)):
        with pytest.raises(hd.InputError, match="x has masked entries"):
            real_array(holder, "x")
    with pytest.raises(hd.InputError, match="x has missing entries"):
        real_array(pd.DataFrame([[1, None], [2, 3]], dtype="Float64"), "x")


def test_only_a_compact_array_shares_the_callers_memory():
    single = VALUES.astype(np.float32)
    assert np.shares_memory(real_array(single, compact=True), single)
    assert np.shares_memory(real_array(torch.from_numpy(single), compact=True), single)
    assert real_array(torch.ones(2).bfloat16(), compact=True).dtype == np.float32
    assert not np.shares_memory(real_array(VALUES), VALUES)


def test_the_precision_is_that_of_the_holder():
    for kind in (torch.bfloat16, torch.float16, torch.float32, torch.float64):
        tensor = torch.ones(2, 2, dtype=kind)
        assert precision(tensor) == precision(list(tensor)) == torch.finfo(kind).eps
    assert precision(pd.DataFrame(VALUES, dtype="float16")) == np.finfo("float16").eps
    assert precision([[1, 2]]) == precision(np.arange(2)) == np.finfo(float).eps


@pytest.mark.parametrize("bad", [np.nan, -np.inf, 1e31])
def test_the_first_entry_that_is_not_finite_is_named(bad):
    with pytest.raises(hd.InputError, match=r"x must be (finite|below 1e.30).*entry \[1, 0\]"):
        check_finite("x", np.array([[1, 2], [bad, bad]], np.float32))
