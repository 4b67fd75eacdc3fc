"""Stores with a record of every kind, each named for the commit that wrote it. Never edit them."""

import shutil
from pathlib import Path

import pytest

import hdattention as hd
from hdattention.jobs.store import Store

OLDER = Path(__file__).with_name("store_adedfb8")
NEWER = Path(__file__).with_name("store_2712d27")
pytestmark = pytest.mark.filterwarnings("error")


def test_the_older_store_opens_whole():
    table = hd.read_store(OLDER).set_index("kind")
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


def test_the_newer_store_opens_whole():
    table = hd.read_store(NEWER).set_index("kind")
    assert table.shape == (10, 86)
    assert table.test_error["curves"].tolist() == [0.12121939023890664, 0.09732699933439234]
    assert table.test_error["solutions"] == 0.12121939023890664
    assert table.alpha["samples"] == 0.8967580249286361
    assert table.onsets["onsets"].tolist() == [3.6349414321796214, 10.583853303966997]
    assert table.test_error["flows"].tolist() == [0.3194345051276707, 0.13260999478573382]
    assert table.table["pretrained"]["stable_rank"].tolist() == [1.6015830946655332]
    assert table.table["tables"].tolist() == [(0.5, "a"), (2.0, "λ")]
    runs = table.loc["runs"].set_index("loss")
    plain, own = runs.loc["square"], runs.loc["Loss(warns)"]
    assert plain.test_error == plain.history_test_error[-1] == 0.19601606763763602
    assert plain.query_key[0, 0] == 0.5800875222624909
    assert (own.test_error, own.loss_id) == (3.000101350185843, "a5e4a0b159fd991f")
    warned = [each.text for record in Store(NEWER).records() for each in record.outcome.warnings]
    assert warned == ["a loss that warns"]


def test_new_records_go_beside_the_old_ones(tmp_path):
    store = shutil.copytree(OLDER, tmp_path / "store")
    problem = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.01, noise=0.5)
    hd.learning_curve(problem, alpha=[0.5, 1], store=store)
    curves = hd.read_store(store).query("kind == 'curves'").sort_values("created")
    old, new = curves.test_error.to_numpy(float).reshape(2, 2)
    assert sorted(new) == pytest.approx(sorted(old), rel=1e-5)
