import numpy as np
import pandas as pd
import pytest

from hdattention import InputError, pretrained

ONES = np.ones((2, 4, 6, 3))


def test_arrays_give_what_their_files_give(folder):
    model = pretrained.read(folder)
    heads = [[model.head(layer, head) for head in range(3)] for layer in range(2)]
    query = np.array([[head.query for head in layer] for layer in heads])
    key = [[head.key for head in layer] for layer in heads]
    own = pretrained.from_arrays(query, key)
    one = pretrained.from_arrays(query[1, 2], key[1][2])
    query[:] = 0  # the checkpoint is a copy
    pd.testing.assert_frame_equal(own.statistics(), model.statistics())
    pd.testing.assert_frame_equal(own.spectra(), model.spectra())
    assert (one.layers, one.heads, one.d, one.p) == (1, 1, 12, 4)
    np.testing.assert_allclose(one.head(0, 0).query_key, heads[1][2].query_key)


@pytest.mark.parametrize(
    ("query", "key", "match"),
    [
        (ONES, ONES.mT, "key must have the query's shape"),
        (ONES, ONES[:, :3], "divides 4"),
        (ONES, ONES[0], "key must have the query's shape"),
        (ONES[0, 0, 0], ONES, r"query must have the shape \(d, p\)"),
        ([ONES[0], ONES[0, :2]], ONES, "same shape in every layer"),
        (ONES, ONES * np.nan, "key holds NaN"),
        (ONES * 1e200, ONES, "values beyond"),
        (ONES * 1j, ONES, "real numbers"),
        (None, ONES, "real numbers"),
        (ONES[..., :0], ONES, "p must be a whole number from 1"),
    ],
)
def test_arrays_that_are_no_heads_are_refused(query, key, match):
    with pytest.raises(InputError, match=match):
        pretrained.from_arrays(query, key)


def test_arrays_cannot_be_run():
    with pytest.raises(InputError, match="truncate needs a whole model"):
        pretrained.truncate(pretrained.from_arrays(ONES, ONES), ["text"], [1])
