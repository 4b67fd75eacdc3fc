"""A chapter's own tables in the store."""

import shutil
import warnings

import numpy as np
import pytest

from hdattention import read_store
from hdattention.report import Report
from hdattention.support.caveats import CaveatWarning


def test_a_stored_table_is_computed_again_only_if_something_behind_it_changed(tmp_path, capsys):
    def run(scale=2, argument=1, formula="scale * x", unused=0):
        chapter = f"""
def helper(x):
    return {formula}
@report.stored
def measure(x):
    print("computed")
    return [{{"name": "é", "y": helper(x), "ok": True}} for _ in range(2)]
"""
        names = {"__name__": "chapter", "report": Report("c", store=tmp_path)}
        exec(chapter, names := names | {"scale": scale, "unused": unused})
        table = names["measure"](argument)
        assert table[["name", "ok"]].values.tolist() == [["é", True]] * 2
        return table["y"][0], bool(capsys.readouterr().out)

    assert [run(), run(), run(unused=1)] == [(2, True), (2, False), (2, False)]
    changed = [run(scale=3), run(argument=2), run(formula="scale - x")]
    assert changed == [(3, True), (4, True), (1, True)]
    assert list(read_store(tmp_path)["function"]) == ["measure"] * 4


@pytest.mark.parametrize(("category", "computed"), [(UserWarning, 2), (CaveatWarning, 1)])
def test_a_table_warns_every_time_and_is_kept_only_if_that_is_a_caveat(
    tmp_path, capsys, category, computed
):
    @Report("c", store=tmp_path).stored
    def measure():
        print("computed")
        warnings.warn("mind this", category, stacklevel=1)
        return {"y": [np.nan]}

    for _ in range(2):
        with pytest.warns(category, match="mind this"):
            measure()
    assert capsys.readouterr().out.count("computed") == computed


def test_a_table_that_uses_its_store_is_found_after_the_store_has_moved(tmp_path, capsys):
    def run(store):
        @Report("c", store=store).stored
        def measure():
            print("computed")
            return {"y": [store is not None]}

        measure()

    run(tmp_path / "old")
    run(shutil.move(tmp_path / "old", tmp_path / "new"))
    assert capsys.readouterr().out.count("computed") == 1


def test_a_table_may_use_another_whatever_their_report(tmp_path, capsys):
    def run(name, scale):
        report = Report(name, store=tmp_path)
        inner = report.stored(lambda: {"y": [scale]})

        @report.stored
        def outer():
            print("computed")
            return inner() + 1

        return outer()["y"][0], bool(capsys.readouterr().out)

    assert [run("one", 1), run("two", 1), run("two", 5)] == [(2, True), (2, False), (6, True)]
