import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from hdattention import InputError
from hdattention.jobs import archive
from hdattention.jobs.code import code_hash
from hdattention.jobs.remember import remember
from hdattention.jobs.store import LEDGER
from hdattention.jobs.task import Code, Task
from hdattention_book import results
from hdattention_book.execution import Execution
from hdattention_book.sources import Chapter


def task(x, code=None, kind="runs", compute=None):
    ramp = compute or (lambda: [{"ramp": np.arange(x)}])
    return Task(kind, {"x": x}, ramp, Code(lambda: code or code_hash("training")))


def name_of(task):
    return f"{task.kind}/{task.key}.zip"


def reader(chapter="line", profile="standard"):
    return Execution(Chapter(chapter), profile, {}, Path("mine"))


def records():
    return {path.relative_to("mine").as_posix() for path in Path("mine").glob("*/*.zip")}


@pytest.fixture
def offered(book, monkeypatch):
    """Make the zip of a chapter that used these tasks, from a store that holds another as well."""

    def offered(*tasks):
        remember([task(99), tasks[0]], "theirs")
        monkeypatch.setenv(LEDGER, "ledger")
        remember(tasks, "theirs")
        run = Execution(Chapter("line"), "standard", {}, Path("theirs"))
        run.used = Path("ledger").read_text().split()
        return Path(results.offer([run], Path())["line"].path)

    return offered


def changed(file, members, compression=zipfile.ZIP_STORED):
    """The bytes of a zip, with other or further members. None drops one."""
    with (
        zipfile.ZipFile(file) as old,
        zipfile.ZipFile(new := io.BytesIO(), "w", compression) as out,
    ):
        for name, content in ({name: old.read(name) for name in old.namelist()} | members).items():
            if content is not None:
                out.writestr(name, content)
    return new.getvalue()


def test_the_zip_has_what_the_chapter_read_or_wrote_and_spares_a_reader_the_work(offered):
    results.take(str(offered(task(2), task(3), task(4, kind="pictures"))), reader())
    assert records() == {name_of(task(2)), name_of(task(3))}
    (outcome,) = remember([task(3, compute=pytest.fail)], "mine")
    assert outcome.rows[0]["ramp"].tolist() == [0, 1, 2]


def test_results_of_other_code_or_another_profile_are_announced(offered):
    with pytest.warns(RuntimeWarning) as caught:
        results.take(str(offered(task(2), task(3, code="older"))), reader(profile="quick"))
    assert "1 of the zip's 2 results were made by other code" in str(caught[0].message)
    assert "has the profile 'standard'" in str(caught[1].message)
    assert records() == {name_of(task(2))}


def test_a_readers_own_record_stays_unless_it_is_damaged(offered):
    path = offered(task(2), task(3))
    remember([task(2, compute=lambda: [{"ramp": "my own"}]), task(3)], "mine")
    Path("mine", name_of(task(3))).write_bytes(b"damaged")
    results.take(str(path), reader())
    own, mended = remember([task(x, compute=pytest.fail) for x in (2, 3)], "mine")
    assert own.rows == [{"ramp": "my own"}] and len(mended.rows[0]["ramp"]) == 3


class LeavesAFile:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_a_damaged_or_foreign_zip_is_refused_and_leaves_nothing(offered, monkeypatch):
    path, last = offered(task(2), task(3)), name_of(task(3))
    record, sound = Path("theirs", last), path.read_bytes()
    np.save(pickled := io.BytesIO(), np.array([LeavesAFile()]), allow_pickle=True)
    middle = sound.index(last.encode()) + len(last) + 20
    cases = [
        (b"<html>Not found</html>", "no zip file"),
        (sound[:-30], "damaged"),
        (sound[:middle] + bytes(8) + sound[middle + 8 :], "damaged"),
        (changed(path, {archive.MANIFEST: None}), "no build of the book made it"),
        (changed(path, {archive.MANIFEST: json.dumps({"format": 2})}), "has format 2"),
        (changed(path, {f"../{last}": record.read_bytes()}), "not the name of a record"),
        (changed(path, {f"{Path.cwd()}/{last}": record.read_bytes()}), "not the name of a record"),
        (changed(path, {last.replace("runs", "curves"): record.read_bytes()}), "wrong folder"),
        (changed(path, {f"runs/{'0' * 32}.zip": record.read_bytes()}), "its name promises"),
        (changed(path, {last: changed(record, {"0/ramp.npy": pickled.getvalue()})}), "Object arr"),
        (
            changed(path, {last: changed(record, {}, zipfile.ZIP_DEFLATED)}),
            "not written by a store",
        ),
        (changed(path, {}, zipfile.ZIP_BZIP2), "no build uses"),
    ]
    before = set(Path().rglob("*")) | {Path("bad.zip")}
    for content, words in cases:
        Path("bad.zip").write_bytes(content)
        with pytest.raises(InputError, match=f"cannot be taken from 'bad.zip'.*{words}"):
            results.take("bad.zip", reader())
    with pytest.raises(InputError, match="for the chapter 'line', not offline"):
        results.take(str(path), reader("offline"))
    with pytest.raises(InputError, match="No such file"):
        results.take("absent.zip", reader())
    monkeypatch.setattr(archive, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="would unpack to more"):
        results.take(str(path), reader())
    assert set(Path().rglob("*")) == before
