import json
import re
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file
from scipy.special import softmax

import hdattention as hd
from hdattention import pretrained
from hdattention.cli import main

rng = np.random.default_rng(0)
X = rng.standard_normal((60, 3, 4))
SCORES = X @ rng.standard_normal((4, 4)) @ X.mT / 2 + rng.standard_normal((60, 3, 3)) / 2
LABELS = softmax(np.where(np.tri(3), SCORES, -np.inf), axis=-1)
HEAD = "--layer 0 --head 1 --text"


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
    facts = {"data": "data.npz", "causal": True, "rotary_base": 10, "rotary_fraction": 1}
    assert metadata("w.safetensors") == facts


def metadata(path):
    with safe_open(path, "numpy") as file:
        return {name: json.loads(text) for name, text in file.metadata().items()}


def test_a_files_groups_and_mask_and_a_list_of_widths_are_passed_on(run):
    groups, mask = np.repeat(list("abcdef"), 10), np.ones((60, 3), bool)
    mask[::4, -1] = False
    np.savez("more.npz", X, LABELS, groups=groups, mask=mask)
    row = json.loads(run("more.npz --weight-decay 0.1 --width 0.5,1 --method folds --json")[1])
    fit = hd.fit(X, LABELS, 0.1, groups=groups, mask=mask, width=[0.5, 1], method="folds")
    assert (row["groups"], row["causal"], row["width"]) == (6, True, fit.width)
    assert row["left_out_error"] == pytest.approx(fit.left_out_error)
    assert not json.loads(run("data.npz --weight-decay 0.1 --no-causal --json")[1])["causal"]


def test_one_command_fits_a_models_head_and_its_file_applies_to_new_text(run):
    import torch
    import transformers

    pretrained.untrained("tiny")  # for its tokenizer
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1, "vocab_size": 256}
    config = transformers.LlamaConfig(
        **sizes, intermediate_size=8, initializer_range=0.4, rope_theta=30.0
    )
    transformers.AutoModel.from_config(config).save_pretrained("tiny")
    *texts, new = pretrained.PASSAGES[:6]
    for name, text in zip("abcde", texts, strict=True):
        Path(name).write_text(text)
    Path("empty").touch()
    code, out, _ = run(f"tiny {HEAD} a b c empty --text d e --width 0.5 --weights w.safetensors")
    assert code == 0
    assert "'empty' is too short" in out
    numbers = re.search(r"a new document is (\S+) ± \S+ The best constant guess has (\S+)\.", out)
    error, baseline = map(float, numbers.groups())
    assert error < baseline / 100  # the student has the teacher's form

    facts, w = metadata("w.safetensors"), load_file("w.safetensors")
    assert (facts["causal"], facts["rotary_base"], facts["documents"]) == (True, 30, 5)
    x, labels = pretrained.read("tiny").samples(facts["layer"], facts["head"], new)
    rotary = hd.Rotary(facts["rotary_base"], facts["rotary_fraction"])
    q, k = (rotary.turn(x @ w["basis"] @ w[side], np.arange(4)) for side in ("query", "key"))
    found = softmax(np.where(np.tri(4), q @ k.mT / 2, -np.inf), axis=-1)
    assert np.sum((found - labels) ** 2) / len(x) < baseline / 100


def test_a_document_gives_the_same_fit_however_it_was_saved(run):
    pretrained.untrained("tiny")
    text = "Un café, s'il vous plaît.\n\nÇa coûte 3 €.\n" * 2
    forms = {
        "plain": text.encode(),
        "notepad": text.replace("\n", "\r\n").encode("utf-8-sig"),
        "powershell": text.encode("utf-16"),
        "unmarked --encoding utf-16-le": text.encode("utf-16-le"),
        "mac": unicodedata.normalize("NFD", text).replace("\n", "\r").rstrip().encode(),
        "ansi --encoding windows-1252": text.encode("cp1252"),
    }
    outputs = set()
    for form, data in forms.items():
        Path(form.split()[0]).write_bytes(data)
        outputs.add(run(f"tiny {HEAD} {form} --d 2 --weight-decay 1 --store kept")[1])
    (out,) = outputs
    assert "only one document" in out
    assert "The error on more of this document is" in out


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
        ("data.npz --beta 0.5,1", "--beta one value"),
        ("data.npz other.npz", "one file 'other.npz'"),
        ("data.npz --causal --no-causal", "only one"),
        ("data.npz --d 2", "--d is for a model"),
        ("owner/model", "--layer --head --text"),
        ("absent --text a.txt", "needs --layer and --head"),
        (f"./absent {HEAD} gone.txt", "'gone.txt' no such file"),
        (f"./absent {HEAD} .", "'.' directory"),
        (f"./absent {HEAD} data.npz", "'data.npz' not plain text"),
        (f"./absent {HEAD} wide.txt", "'wide.txt' NUL utf-16-le"),
        (f"./absent {HEAD} a.txt", "'a.txt' Unicode --encoding"),
        (f"./absent {HEAD} a.txt --encoding unheard", "'a.txt' unheard"),
        (f"./absent {HEAD} b.txt a.txt --weights a.txt", "'a.txt' not written over"),
        (f"./absent {HEAD} a.txt --loss linear", "--loss square 'linear'"),
        (f"./absent {HEAD} a.txt --task seq2seq", "--task seq2lab"),
        ("data.npz --weight-decay -1", "--weight-decay -1"),
    ],
)
def test_bad_input_gets_one_line(run, line, words):
    np.save("x.npy", X)
    Path("wide.txt").write_text("No mark says so.", "utf-16-le")
    Path("a.txt").write_text("Un café, s'il vous plaît.", "cp1252")
    np.savez("other.npz", tokens=X, labels=LABELS)
    np.savez("objects.npz", x=X.astype(object), labels=LABELS)
    Path("cut.npz").write_bytes(Path("data.npz").read_bytes()[:-50])
    code, out, err = run(line)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert all(word in err for word in words.split()), err
