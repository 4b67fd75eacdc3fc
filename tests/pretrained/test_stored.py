import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file
from threadpoolctl import threadpool_info, threadpool_limits

import hdattention as hd
from hdattention import pretrained
from hdattention.jobs.code import hash_sources
from hdattention.pretrained import stored

MEASURE = """
from hdattention import pretrained
model, texts = pretrained.read(folder), [text[:50] for text in pretrained.PASSAGES[:2]]
seen = model.in_metric(texts)
tables = [model.statistics(store=store), model.spectra(store=store), seen.statistics(store=store)]
tables.append(pretrained.truncate(model, texts, [2, "random removed"], store=store))
tables.append(pretrained.truncate(seen, texts, [2], store=store))
"""


def measure(folder, store):
    exec(MEASURE, names := {"folder": folder, "store": store})
    return names["tables"]


def test_a_full_store_gives_the_same_tables_without_torch(tiny, tmp_path):
    fresh = measure(tiny, None)
    for _ in ("cold", "full"):
        for table, expected in zip(measure(tiny, tmp_path), fresh, strict=True):
            pd.testing.assert_frame_equal(table, expected, check_exact=True)
    assert len(hd.read_store(tmp_path)) == 3 + 2 * 4  # both share the losses as trained
    code = f"import sys; _, folder, store = sys.argv{MEASURE}"
    code += (
        "model.statistics(); assert not {'torch', 'transformers', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tiny, tmp_path], check=True)


def test_other_weights_text_seed_or_code_are_measured_again(tiny, tmp_path, monkeypatch):
    folder, store = shutil.copytree(tiny, tmp_path / "copy"), tmp_path / "store"

    def new_records(text="Some words to read.", seed=0):
        before = len(list(store.glob("*/*.zip")))
        model = pretrained.read(folder)
        pretrained.truncate(model, [text], ["bulk redrawn"], seed=seed, store=store)
        return len(list(store.glob("*/*.zip"))) - before

    assert [new_records(), new_records(), new_records(seed=1), new_records("Other")] == [2, 0, 1, 2]
    tensors = load_file(folder / "model.safetensors")
    tensors["ln_f.bias"][0] += 1
    save_file(tensors, folder / "model.safetensors")
    assert new_records() == 2
    monkeypatch.setattr(stored, "code_hash", lambda kind: "edited")
    assert new_records() == 2


def test_the_hash_follows_the_code_that_makes_numbers(tmp_path):
    hashes = []
    (tmp_path / "pretrained").mkdir()
    for name in ("head.py", "figures.py", "new.py"):
        (tmp_path / "pretrained" / name).write_text("x = 1")
        hashes.append(hash_sources(tmp_path)["pretrained"])
    assert hashes[0] == hashes[1] != hashes[2]


def test_a_store_of_heads_and_curves_opens_and_a_damaged_record_is_replaced(tmp_path):
    query, key = np.random.default_rng(0).standard_normal((2, 12, 4))
    table = pretrained.from_arrays(query, key).statistics(store=tmp_path)
    problem = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.01)
    hd.learning_curve(problem, store=tmp_path)
    found = hd.read_store(tmp_path).set_index("kind")
    pd.testing.assert_frame_equal(pd.DataFrame(found.loc["pretrained", "table"]), table)
    assert found["rank"].dtype == float
    next(tmp_path.glob("pretrained/*.zip")).write_bytes(b"cut")
    with pytest.warns(RuntimeWarning, match="1 damaged record"):
        assert pretrained.from_arrays(query, key).statistics(store=tmp_path).equals(table)
    assert not pretrained.from_arrays(query, key + 1).statistics(store=tmp_path).equals(table)


def test_samples_are_made_on_one_thread(tiny, monkeypatch):
    """The store knows tokens by their bits, which the number of threads would change."""
    threads, eigh = set(), np.linalg.eigh

    def watched(matrix):
        threads.update(library["num_threads"] for library in threadpool_info())
        return eigh(matrix)

    monkeypatch.setattr(np.linalg, "eigh", watched)
    with threadpool_limits(2):
        pretrained.read(tiny).samples(0, 0, "Some words to read.", d=2)
    assert threads == {1}
