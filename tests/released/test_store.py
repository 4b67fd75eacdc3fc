"""Commit adedfb8 wrote `store/`, with a record of every kind. Never write it again."""

import shutil
from pathlib import Path

import pytest

import hdattention as hd

STORE = Path(__file__).with_name("store")
pytestmark = pytest.mark.filterwarnings("error")


def test_every_kind_of_record_opens_whole():
    table = hd.read_store(STORE).set_index("kind")
    assert table.shape == (8, 84)
    assert table.test_error["curves"].tolist() == [0.13597846063797264, 0.10198178890995865]
    assert table.weight_decay["solutions"] == 0.047840304020168416
    assert table.onsets["onsets"].tolist() == [9.80492293359082, 29.069154935514174]
    assert table.test_error["flows"].tolist() == [0.43781316049409025, 0.3061857794561873]
    assert table.table["pretrained"]["stable_rank"].tolist() == [1.8877694308620672]
    assert table.table["tables"].tolist() == [(0.5, "a"), (2.0, "b")]
    run = table.loc["runs"]
    assert run.test_error == run.history_test_error[-1] == 0.13718561307553523
    assert run.query_key.shape == run.target_matrix.shape == (4, 4)


def test_new_records_go_beside_the_old_ones(tmp_path):
    store = shutil.copytree(STORE, tmp_path / "store")
    problem = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.01, noise=0.5)
    hd.learning_curve(problem, alpha=[0.5, 1], store=store)
    curves = hd.read_store(store).query("kind == 'curves'").sort_values("created")
    old, new = curves.test_error.to_numpy(float).reshape(2, 2)
    assert sorted(new) == pytest.approx(sorted(old), rel=1e-5)
