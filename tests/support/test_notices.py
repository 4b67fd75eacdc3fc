"""Warnings are recorded whatever the filters, and come back in their categories."""

import warnings

import pytest

from hdattention.support.caveats import CaveatWarning
from hdattention.support.notices import Notice, ignoring, recording, warn


@pytest.mark.parametrize("action", ["ignore", "error", "once"])
def test_the_callers_filters_change_no_recording_and_hold_again_after_it(action):
    with warnings.catch_warnings(action=action):
        before = list(warnings.filters)
        for _ in range(2):
            with recording() as notices:
                warn("mind this", CaveatWarning)
            assert [(each.text, each.is_caveat) for each in notices] == [("mind this", True)]
        assert warnings.filters == before


def test_a_warning_that_is_ignored_between_two_recordings_reaches_only_the_inner():
    with recording() as outer, warnings.catch_warnings(action="ignore"):
        with recording() as inner:
            warn("mind this")
        inner[0].give()
    assert outer == []


def test_a_deprecation_is_passed_on():
    with pytest.warns(DeprecationWarning), recording() as notices:
        warn("old", DeprecationWarning)
    assert notices == []


def test_a_category_that_cannot_be_found_gives_way_to_its_base():
    class Local(CaveatWarning):
        pass

    with recording() as notices:
        warn("mind this", Local)
    with pytest.warns(RuntimeWarning) as caught:
        notices[0].give()
        Notice("from a record that names no category").give()
    assert [each.category for each in caught] == [CaveatWarning, RuntimeWarning]


@pytest.mark.filterwarnings("error")
def test_blocks_that_ignore_may_end_in_any_order():
    first, second = ignoring("mind"), ignoring("mind")
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    warn("mind this")
    second.__exit__(None, None, None)
    with pytest.raises(RuntimeWarning):
        warn("mind this")
