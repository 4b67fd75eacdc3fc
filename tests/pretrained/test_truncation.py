import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub.utils import are_progress_bars_disabled, disable_progress_bars
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

from hdattention import InputError, pretrained
from hdattention.pretrained.edits import EditableHead

TEXTS = [passage[: 40 + 5 * i] for i, passage in enumerate(pretrained.PASSAGES[:5])]


def own_loss(model, folder):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    batches = [torch.tensor([tokenizer.encode(text).ids]) for text in TEXTS]
    return [model(ids, labels=ids).loss.item() for ids in batches]


@torch.no_grad()
def test_losses_match_transformers_on_a_model_edited_by_hand(tiny):
    before = (tiny / "model.safetensors").read_bytes()
    table = pretrained.truncate(pretrained.read(tiny), TEXTS, [3, "as trained", 16, "all removed"])
    loss = {edit: rows.loss.to_numpy() for edit, rows in table.groupby("edit")}
    model = transformers.GPT2LMHeadModel.from_pretrained(tiny)
    np.testing.assert_allclose(loss["as trained"], own_loss(model, tiny), rtol=1e-5)
    np.testing.assert_allclose(loss["top 16"], loss["as trained"], rtol=1e-5)
    for block in model.transformer.h:
        query, key, _ = block.attn.c_attn.weight.split(64, dim=1)
        for w_query, w_key in zip(query.split(16, dim=1), key.split(16, dim=1), strict=True):
            top = torch.linalg.svd(w_query @ w_key.T).U[:, :3]
            w_query.copy_(top @ top.T @ w_query)
    np.testing.assert_allclose(loss["top 3"], own_loss(model, tiny), rtol=1e-5)
    for block in model.transformer.h:
        block.attn.c_attn.weight[:, :64] = 0
    np.testing.assert_allclose(loss["all removed"], own_loss(model, tiny), rtol=1e-5)
    assert np.abs(loss["top 3"] - loss["as trained"]).mean() > 1e-2
    np.testing.assert_allclose(table.increase, table.loss - np.tile(loss["as trained"], 4))
    assert table.kept.unique().tolist() == [3, 16, 0]
    assert (tiny / "model.safetensors").read_bytes() == before


def test_each_edit_gives_the_matrix_it_names():
    rng = np.random.default_rng(0)
    query, key = rng.standard_normal((2, 64, 16))
    query[:, :2] *= 8
    head = pretrained.Head(query, key)
    modes, m = EditableHead(head, 2, head), query @ key.T
    u, s, vt = np.linalg.svd(m)
    top = (u[:, :2] * s[:2]) @ vt[:2]

    def edited(edit):
        return modes.edited(edit, rng)[0] @ key.T

    np.testing.assert_allclose(edited("outliers only"), top, atol=1e-9)
    np.testing.assert_allclose(edited("bulk only"), m - top, atol=1e-9)
    stretch = np.linalg.norm(m) / np.linalg.norm(top)
    np.testing.assert_allclose(edited("outliers rescaled"), stretch * top, atol=1e-9)
    redrawn, thinned = edited("bulk redrawn"), edited("random removed")
    np.testing.assert_allclose(np.linalg.svdvals(redrawn), s, atol=1e-9)
    assert abs(np.sum((redrawn - top) * (m - top))) < 0.2 * np.sum((m - top) ** 2)
    assert np.linalg.matrix_rank(thinned) == 14
    for matrix in (redrawn, thinned):
        np.testing.assert_allclose(matrix @ vt[:2].T, top @ vt[:2].T, atol=1e-9)


@pytest.mark.parametrize("which", [0, 1])
def test_a_rank_deficient_factor_is_edited_exactly(which):
    rng = np.random.default_rng(1)
    query, key = factors = rng.standard_normal((2, 64, 16))
    factors[which, :, 5:] = factors[which, :, :5] @ rng.standard_normal((5, 11))
    head = pretrained.Head(query, key)
    new, _ = EditableHead(head, 0, head).edited(16, rng)
    np.testing.assert_allclose(new @ key.T, query @ key.T, atol=1e-9)


def test_the_seed_fixes_the_random_edits(tiny):
    first, again, other = (
        pretrained.truncate(pretrained.read(tiny), TEXTS, ["bulk redrawn"], seed=seed)
        for seed in (1, 1, 2)
    )
    assert first.equals(again)
    assert not first.equals(other)
    text, edits = pretrained.PASSAGES[0][:80], ["bulk redrawn", "random removed"]
    table = pretrained.truncate(pretrained.read(tiny), [text], edits, seed=3)
    assert table.loss[1] == pytest.approx(6.63109, abs=2e-5)  # as in version 0.1


def test_a_redrawn_bulk_does_not_depend_on_the_signs_of_the_svd(tiny, monkeypatch):
    head, svd = pretrained.read(tiny).head(0, 0), np.linalg.svd

    def redrawn():
        return EditableHead(head, 2, head).edited("bulk redrawn", np.random.default_rng(0))[0]

    def flipped(matrix):
        u, s, vt = svd(matrix)
        signs = (-1) ** np.arange(len(s))
        return u * signs, s, vt * signs[:, None]

    usual = redrawn()
    monkeypatch.setattr(np.linalg, "svd", flipped)
    np.testing.assert_allclose(redrawn(), usual, atol=1e-12)


@pytest.mark.parametrize(
    ("passages", "edits", "match"),
    [
        ([], [1], "passages must be a list"),
        (["a"], [1], "at least 2 tokens"),
        ([7], [1], "must be text"),
        (TEXTS, ["most"], "an edit must be one of"),
        (TEXTS, [17], "from 0 to 16"),
    ],
)
def test_bad_arguments_are_refused(tiny, passages, edits, match):
    with pytest.raises(InputError, match=match):
        pretrained.truncate(pretrained.read(tiny), passages, edits)


def test_a_model_without_a_usable_tokenizer_is_refused(folder):
    with pytest.raises(InputError, match=r"has no tokenizer\.json"):
        pretrained.truncate(pretrained.read(folder), TEXTS)
    (folder / "tokenizer.json").write_text("{")
    with pytest.raises(InputError, match=r"cannot read tokenizer\.json"):
        pretrained.truncate(pretrained.read(folder), TEXTS)


@pytest.mark.parametrize(
    ("changes", "match"),
    [
        ({"activation_function": "unheard of"}, "cannot be run: .*unheard of"),
        ({"tie_word_embeddings": False}, "lacks the tensor lm_head.weight"),
        ({"vocab_size": 300}, "wte.weight has shape"),
        ({"position_embedding_type": "alibi"}, "cannot be run with alibi positions"),
        ({"auto_map": {"AutoModel": "custom.Model"}}, "cannot be run. .* code of its own"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*code of its own")
def test_a_model_that_would_be_run_wrongly_is_refused(tiny, tmp_path, changes, match):
    path = shutil.copytree(tiny, tmp_path / "copy") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(InputError, match=match):
        pretrained.truncate(pretrained.read(path.parent), TEXTS)


@pytest.mark.parametrize("group", [None, "huggingface_hub.http_get"])
def test_running_a_model_leaves_the_hubs_progress_bars_as_they_were(tiny, group):
    with disable_progress_bars(group):
        pretrained.read(tiny).samples(0, 0, "Some text to read")
        assert are_progress_bars_disabled(group)
    assert not are_progress_bars_disabled(group)


def test_untrained_overwrites_nothing(folder):
    with pytest.raises(InputError, match="new or empty"):
        pretrained.untrained(folder)


@torch.no_grad()
def test_the_models_own_settings_count_and_those_that_name_code_do_not(tiny, tmp_path, capfd):
    path = shutil.copytree(tiny, tmp_path / "copy") / "config.json"
    own = json.loads(path.read_text()) | {"activation_function": "relu"}
    path.write_text(json.dumps(own))
    expected = own_loss(transformers.GPT2LMHeadModel.from_pretrained(path.parent), tiny)
    foreign = {"_attn_implementation": "absent", "fusion_config": {"absent": True}}
    path.write_text(json.dumps(own | foreign | {"attn_implementation": "absent/kernel"}))
    capfd.readouterr()
    table = pretrained.truncate(pretrained.read(path.parent), TEXTS, ["as trained"])
    np.testing.assert_allclose(table.loss, expected, rtol=1e-5)
    assert capfd.readouterr().err == ""


@torch.no_grad()
def test_an_edit_in_the_metric_keeps_the_largest_modes_of_the_whitened_product(tiny):
    seen = pretrained.read(tiny).in_metric([text[:150] for text in pretrained.PASSAGES[6:8]])
    table = pretrained.truncate(seen, TEXTS, [1, 3]).query("kept == 3")
    model, inputs = transformers.GPT2LMHeadModel.from_pretrained(tiny), [[], [], []]
    for block, rows in zip(model.transformer.h, inputs, strict=True):
        block.ln_1.register_forward_hook(lambda _, __, x, rows=rows: rows.append(x[0].double()))
    tokenizer = Tokenizer.from_file(str(tiny / "tokenizer.json"))
    for text in pretrained.PASSAGES[6:8]:
        model(torch.tensor([tokenizer.encode(text[:150]).ids]))
    for block, rows in zip(model.transformer.h, inputs, strict=True):
        mean = torch.vstack(rows).mean(0)
        x = torch.vstack(rows) - mean
        query, key, _ = block.attn.c_attn.weight.split(64, dim=1)
        block.attn.c_attn.bias[:64] += mean.float() @ query
        for w_query, w_key in zip(query.split(16, dim=1), key.split(16, dim=1), strict=True):
            q, k = x @ w_query.double(), x @ w_key.double()
            top = torch.linalg.svd(q @ torch.linalg.qr(k).R.T, full_matrices=False).U[:, :3]
            w_query.copy_(w_query.double() @ torch.linalg.pinv(q) @ top @ top.T @ q)
        block.attn.c_attn.bias[:64] -= mean.float() @ query
    np.testing.assert_allclose(table.loss, own_loss(model, tiny), rtol=1e-5)
    with pytest.raises(InputError, match="cannot include 'bulk redrawn'"):
        pretrained.truncate(seen, TEXTS)


def test_a_metric_needs_enough_text(tiny):
    with pytest.raises(InputError, match="at least 2p = 32 tokens"):
        pretrained.read(tiny).in_metric(["too short"]).statistics()


def test_a_model_that_gives_nan_is_refused(tiny, tmp_path):
    path = shutil.copytree(tiny, tmp_path / "copy") / "model.safetensors"
    save_file(load_file(path) | {"h.0.ln_2.bias": np.full(64, np.nan, np.float32)}, path)
    with pytest.raises(InputError, match="gives NaN"):
        pretrained.truncate(pretrained.read(path.parent), TEXTS, ["as trained"])
    with pytest.raises(InputError, match="gives NaN"):
        pretrained.read(path.parent).in_metric(TEXTS).statistics()
