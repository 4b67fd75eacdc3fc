"""Which edits of the library renew which results."""

from pathlib import Path

import pytest

import hdattention
from hdattention.jobs.code import KINDS, hash_sources

PACKAGE = Path(hdattention.__file__).parent
NUMBERS = {"theory", "training", "amp", "tables"}


@pytest.mark.parametrize(
    ("edited", "stale"),
    [
        ("theory/new.py", {"theory", "amp", "tables"}),
        ("training/new.py", {"training", "amp", "tables"}),
        ("api/message_passing.py", {"amp", "tables"}),
        ("api/new.py", NUMBERS),
        ("optimise/new.py", NUMBERS),
        ("new/new.py", NUMBERS),
        ("model/new.py", {*NUMBERS, "pretrained"}),
        ("fitting/new.py", {"tables"}),
        ("plotting/new.mplstyle", {"pictures"}),
        ("model/files/new.py", set()),
        ("jobs/new.py", set()),
        ("theory/.#new.py", set()),
    ],
)
def test_an_edit_makes_stale_only_what_it_could_change(tmp_path, edited, stale):
    file = tmp_path / edited
    file.parent.mkdir(parents=True)
    file.write_text("x = 1\n")
    before = hash_sources(tmp_path)
    file.write_text("x = 2\n")
    after = hash_sources(tmp_path)
    assert {kind for kind in KINDS if after[kind] != before[kind]} == stale


def test_every_file_and_folder_that_a_kind_names_exists():
    named = {name for sources in KINDS.values() for name in (*sources.within, *sources.without)}
    assert [name for name in named if not (PACKAGE / name).exists()] == []
