import json
import zipfile

import numpy as np
import pytest

from hdattention import InputError
from hdattention.jobs.runner import run_tasks
from hdattention.jobs.store import MARKER, Store
from hdattention.jobs.task import Code, Task


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_rerun_computes_only_what_is_missing(square, tmp_path):
    calls = []
    tasks = [square(x, lambda x=x: calls.append(x)) for x in (2, 3, 2, 4)]
    fresh = run_tasks(tasks[:3], store=tmp_path)
    again = run_tasks(tasks, store=tmp_path)
    assert calls == [2, 3, 4]
    np.testing.assert_equal([o.rows for o in again[:3]], [o.rows for o in fresh])
    assert again[0].rows[0]["ramp"].dtype == np.float32


def test_code_in_doubt_shares_no_result_but_each_is_kept(square, tmp_path):
    calls = []
    for _ in range(2):
        tasks = [square(2, lambda: calls.append(2), own=lambda: [None]) for _ in range(2)]
        run_tasks(tasks, store=tmp_path)
    assert len(calls) == len(list(Store(tmp_path).records())) == 4


def test_new_code_is_never_served_an_old_record(square, tmp_path):
    calls = []
    for code in ("old", "new", "old"):
        run_tasks([square(2, lambda c=code: calls.append(c), lambda c=code: c)], store=tmp_path)
    assert calls == ["old", "new"]
    assert {record.code for record in Store(tmp_path).records()} == {"old", "new"}


@pytest.mark.parametrize(
    "damage",
    [
        lambda data, other: b"",
        lambda data, other: data[: len(data) // 2],
        lambda data, other: data.replace(b'"square": 9', b'"square": 8'),
        lambda data, other: data.replace(np.float32(2).tobytes(), np.float32(5).tobytes()),
        lambda data, other: other,
    ],
)
def test_a_damaged_record_is_reported_and_recomputed(square, tmp_path, damage, recwarn):
    tasks = [square(3), square(4)]
    run_tasks(tasks, store=tmp_path)
    path, other = (tmp_path / "squares" / f"{task.key}.zip" for task in tasks)
    path.write_bytes(damage(path.read_bytes(), other.read_bytes()))
    with pytest.warns(RuntimeWarning, match=f"1 damaged.*{path.name}"):
        row = run_tasks(tasks, store=tmp_path)[0].rows[0]
    assert (row["square"], row["ramp"].tolist()) == (9, [0, 1, 2])
    run_tasks(tasks, store=tmp_path)
    assert not recwarn


def test_a_newer_store_is_refused_and_left_untouched(square, tmp_path):
    (tmp_path / MARKER).write_text('{"format": 2}')
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"format 2.*upgrade"):
        run_tasks([square(2)], store=tmp_path)
    assert contents(tmp_path) == before


def test_a_newer_record_is_not_mistaken_for_a_damaged_one(square, tmp_path):
    run_tasks([square(2)], store=tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("*/*.zip")), "w") as archive:
        archive.writestr("record.json", json.dumps({"format": 2}))
    before = contents(tmp_path)
    with pytest.raises(InputError, match="format 2"):
        run_tasks([square(2)], store=tmp_path)
    assert contents(tmp_path) == before


def test_an_unusable_store_is_refused_before_any_work(square, tmp_path):
    (tmp_path / "file").touch()
    calls = []
    with pytest.raises(InputError, match="store must be a folder"):
        run_tasks([square(2, lambda: calls.append(2))], store=tmp_path / "file")
    assert not calls


def test_a_result_that_cannot_be_stored_is_still_returned(square, tmp_path):
    (tmp_path / "squares").touch()
    with pytest.warns(RuntimeWarning, match="not in the store"):
        assert run_tasks([square(2)], store=tmp_path)[0].rows[0]["square"] == 4


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6.0).reshape(2, 3).T,
        np.zeros((0, 3)),
        np.array(2),
        np.array([True]),
        np.array(["λ"]),
        np.ones(2, [("x", float), ("name", "U3")]),
        np.ones(2, [("λ", float)]),
    ],
)
@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_any_array_comes_back_as_it_was(tmp_path, array):
    task = Task("arrays", {}, lambda: [{"array": array}], Code(str))
    run_tasks([task], store=tmp_path)
    found = Store(tmp_path).load(task).rows[0]["array"]
    np.testing.assert_array_equal(found, array, strict=True)
    assert found.flags.writeable


def test_control_characters_make_a_folder_like_any_other_or_are_refused(square, tmp_path):
    run_tasks([square(2)], store=tmp_path / "a\n\t\x1b[*]")
    assert len(list(Store(tmp_path / "a\n\t\x1b[*]").records())) == 1
    for name in ("a\0b", "\ud800", "x" * 5000):
        with pytest.raises(InputError, match="store must be"):
            run_tasks([square(2)], store=tmp_path / name)
