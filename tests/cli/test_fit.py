import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.special import softmax

import hdattention as hd
from hdattention.cli import main

rng = np.random.default_rng(0)
X = rng.standard_normal((60, 3, 4))
SCORES = X @ rng.standard_normal((4, 4)) @ X.mT / 2 + rng.standard_normal((60, 3, 3)) / 2
LABELS = softmax(np.where(np.tri(3), SCORES, -np.inf), axis=-1)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", x=X, labels=LABELS, note="kept beside them")
    return lambda line: (main(["fit", *line.split()]), *capsys.readouterr())


def test_the_command_prints_and_writes_what_the_function_gives(run):
    options = "--model untied --causal --bias --rotary 10 --weight-decay 0.03,0.3"
    code, out, _ = run(f"data.npz {options} --json --weights w.safetensors --figure a.svg")
    fit = hd.fit(X, LABELS, [0.03, 0.3], model="untied", causal=True, bias=True, rotary=10)
    row, weights = json.loads(out), load_file("w.safetensors")
    assert (code, row["weight_decay"]) == (0, fit.weight_decay)
    assert row["left_out_error"] == pytest.approx(fit.left_out_error)
    assert weights.keys() == fit.weights.keys()
    for name, array in weights.items():
        np.testing.assert_array_equal(array, fit.weights[name])
    assert "the spectrum" in Path("a.svg").read_text()


def test_files_as_people_save_them_give_the_same_errors(run):
    np.savez_compressed("unnamed.npz", np.asfortranarray(X), LABELS.astype(">f8"))
    plain, other = (run(f"{name}.npz --causal")[1].splitlines() for name in ("data", "unnamed"))
    assert plain[1:] == other[1:]
    assert any(line.startswith("left_out_error") for line in plain)


def test_a_fit_that_did_not_converge_exits_1(run):
    assert run("data.npz --causal --weight-decay 0.01 --max-steps 1")[0] == 1


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("absent.npz", "absent.npz No such file"),
        ("x.npy", "x.npy numpy.savez"),
        ("cut.npz", "cut.npz numpy.savez"),
        ("other.npz", "x and labels 'tokens'"),
        ("objects.npz", "objects.npz pickle"),
        ("data.npz --weights data.npz", "not written over"),
        ("data.npz --figure a.gif", "ending --figure"),
        ("data.npz --width 0.5,1", "--width one value"),
        ("data.npz --weight-decay -1", "--weight-decay -1"),
    ],
)
def test_bad_input_gets_one_line(run, line, words):
    np.save("x.npy", X)
    np.savez("other.npz", tokens=X, labels=LABELS)
    np.savez("objects.npz", x=X.astype(object), labels=LABELS)
    Path("cut.npz").write_bytes(Path("data.npz").read_bytes()[:-50])
    code, out, err = run(line)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert all(word in err for word in words.split()), err
