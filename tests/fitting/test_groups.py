"""Samples that depend on each other are left out together."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdattention as hd
from hdattention.fitting.groups import Groups, check_groups, find_groups

pytestmark = pytest.mark.filterwarnings("ignore::hdattention.CaveatWarning")


def groups_of(x, named=None):
    return find_groups(np.ascontiguousarray(x, np.float32), named)


def documents(teacher, count, each):
    """The samples of a document lie around one of its own, and share their noise."""
    x = np.repeat(teacher.tokens(count), each, axis=0) + 0.4 * teacher.tokens(count * each)
    noise = np.repeat(teacher.rng.standard_normal((count, 4, 4)), each, axis=0)
    return x, teacher.logits(x, 0.1) + noise, np.repeat(np.arange(count), each)


def test_with_groups_the_error_is_that_on_a_new_group(teacher):
    (x, y, names), (*new, _) = documents(teacher, 40, 10), documents(teacher, 2000, 1)
    grouped, blind = hd.fit(x, y, loss="linear", groups=names), hd.fit(x, y, loss="linear")
    assert (grouped.method, grouped.groups, blind.groups) == ("folds", 40, None)
    assert grouped.left_out_error == pytest.approx(
        grouped.error(*new), abs=2 * grouped.standard_error
    )
    assert blind.left_out_error < 0.85 * blind.error(*new)
    assert grouped.error(*new) < blind.error(*new)
    assert grouped.standard_error > 2 * grouped.left_out_losses.std() / len(x) ** 0.5


@dataclass
class Samples:
    x: np.ndarray
    labels: np.ndarray
    groups: np.ndarray

    def __iter__(self):
        return iter((self.x, self.labels))


def test_samples_may_come_in_one_object_with_their_groups(teacher):
    x, y, numbers = documents(teacher, 8, 10)
    options = {"weight_decay": 3, "loss": "linear"}
    whole = hd.fit(Samples(x, y, np.array(list("abcdefgh"))[numbers]), **options)
    assert whole.row() == hd.fit(x, y, groups=numbers, **options).row()
    one_text = hd.fit(Samples(x, y, 0 * numbers), **options)
    assert one_text.row() == hd.fit(x, y, **options).row()
    with pytest.raises(hd.InputError, match="weight_decay="):
        hd.fit(Samples(x, y, numbers), 3)


@pytest.mark.parametrize("blur", [0, 2e-7, 1e-2])
def test_copies_do_not_lower_the_error(teacher, blur):
    x, new = teacher.tokens(80), teacher.tokens(3000)
    copies, y = np.tile(x, (3, 1, 1)), np.tile(teacher.attention(x), (3, 1, 1))
    fit = hd.fit(copies * (1 + blur * teacher.tokens(240)), y)
    assert fit.groups == 80
    test = fit.error(new, teacher.attention(new))
    assert fit.left_out_error == pytest.approx(test, abs=2 * fit.standard_error)


@pytest.mark.parametrize("units", [1, 1e-5, np.geomspace(1, 1e4, 10)])
@pytest.mark.parametrize("mean", [0, 10])
def test_copies_are_found_in_any_units_and_half_precision(teacher, units, mean):
    x = teacher.tokens(300) + mean
    numbers = groups_of(np.r_[x, x[:100].astype("f2"), np.tile(x[0], (50, 1, 1))] * units).numbers
    assert len(set(numbers[:300])) == 300
    assert (numbers[300:400] == numbers[:100]).all() and (numbers[400:] == numbers[0]).all()


@pytest.mark.parametrize(("words", "T"), [(100, 3), (10, 3), (4, 4), (3, 2)])
def test_chance_in_a_small_vocabulary_makes_no_groups(teacher, words, T):
    x = teacher.tokens(1, words)[0][teacher.rng.integers(words, size=(400, T))]
    assert groups_of(x).repeated < 0.01


def test_neighbours_in_few_dimensions_are_no_copies(teacher):
    assert groups_of(teacher.rng.standard_normal((5000, 2, 2))).repeated < 0.01


@pytest.mark.parametrize("stride", [1, 2])
def test_sliding_windows_are_left_out_in_runs_whatever_their_order(teacher, stride):
    text, order = teacher.tokens(1, 1000)[0], teacher.rng.permutation(400)
    windows = np.lib.stride_tricks.sliding_window_view(text, 4, axis=0).mT[::stride]
    groups = groups_of(windows[order])
    in_the_text = groups.numbers[np.argsort(order)]
    assert groups.count >= 20 and np.count_nonzero(np.diff(in_the_text)) <= 40


def test_a_copied_document_is_joined_to_its_original_and_a_shared_phrase_is_not(teacher):
    x = teacher.tokens(100)
    x[::10] = x[0]
    x[90:] = x[20:30]
    numbers = groups_of(x, np.arange(100) // 10).numbers[::10]
    assert len(set(numbers)) == 9 and numbers[9] == numbers[2]


@given(st.lists(st.integers(0, 30), min_size=2, max_size=200))
def test_folds_part_the_samples_evenly_and_keep_groups_whole(names):
    numbers = check_groups(names, len(names))
    folds = Groups(numbers, True, 0).folds(10, np.ones(len(names)))
    assert sorted(np.concatenate(folds)) == list(range(len(names)))
    assert sum(len(set(numbers[rows])) for rows in folds) == len(set(names))
    sizes = [len(rows) for rows in folds]
    assert 0 < min(sizes) >= max(sizes) - np.bincount(numbers).max()
