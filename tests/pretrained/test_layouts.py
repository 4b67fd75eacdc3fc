"""Each layout against the attention that `transformers` itself computes."""

import shutil

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer

from hdattention import InputError, pretrained

SIZES = {"hidden_size": 24, "num_attention_heads": 4, "num_hidden_layers": 2, "vocab_size": 256}
GROUPED = {"intermediate_size": 8, "num_key_value_heads": 2}
EXTRA = {
    "gpt2": {},
    "bert": {"intermediate_size": 8},
    "roberta": {"intermediate_size": 8},
    "xlm-roberta": {"intermediate_size": 8},
    "distilbert": {"hidden_dim": 8},
    "vit": {"intermediate_size": 8, "image_size": 4, "patch_size": 2},
    "gpt_neox": {"intermediate_size": 8},
    "llama": GROUPED | {"head_dim": 10},
    "mistral": GROUPED | {"num_key_value_heads": 4},
    "qwen2": GROUPED | {"num_key_value_heads": 1},
}
CASES = [(kind, "float32", prefixed, False) for kind in EXTRA for prefixed in (False, True)]
CASES += [("gpt2", "float16", True, True), ("bert", "bfloat16", False, True)]
CASES += [("llama", "bfloat16", True, True), ("gpt_neox", "float16", True, False)]
PROJECTIONS = ("c_attn", "self.query", "attention.query", "q_proj", "q_lin", "query_key_value")


def build(kind, prefixed, **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind, initializer_range=0.2, **SIZES, **EXTRA[kind], **settings
    )
    with_head = transformers.AutoModelForCausalLM
    if "bert" in kind:
        with_head = transformers.AutoModelForMaskedLM
    elif kind == "vit":
        with_head = transformers.AutoModelForImageClassification
    auto = with_head if prefixed else transformers.AutoModel
    return auto.from_config(config, attn_implementation="eager").eval()


def attend(model, ids, positions=None):
    """The tokens that enter each layer's attention, and the attention (heads, T, T) it gives."""
    inputs = []
    for name, module in model.named_modules():
        if name.endswith(PROJECTIONS):
            module.register_forward_pre_hook(lambda _, args: inputs.append(args[0][0].numpy()))
    given = {"input_ids": torch.tensor([ids]), "attention_mask": torch.ones(1, len(ids))}
    if positions is not None:
        given["position_ids"] = torch.tensor([positions])
    if model.config.model_type == "vit":
        given = {"pixel_values": torch.randn(1, 3, 4, 4)}
    with torch.no_grad():
        output = model(**given, output_attentions=True)
    return inputs, [layer[0].numpy() for layer in output.attentions]


def predicted(checkpoint, layer, head, x):
    scores = x @ checkpoint.head(layer, head).query_key @ x.T / np.sqrt(checkpoint.p)
    causal = checkpoint.layout in ("gpt2", "gpt_neox", "llama")
    weights = np.tril(np.exp(scores)) if causal else np.exp(scores)
    return weights / weights.sum(axis=1, keepdims=True)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("kind", "dtype", "prefixed", "sharded"), CASES)
def test_the_product_gives_the_models_own_attention(tmp_path, kind, dtype, prefixed, sharded):
    model = build(kind, prefixed).to(getattr(torch, dtype))
    model.save_pretrained(tmp_path, max_shard_size="4KB" if sharded else "1GB")
    assert (tmp_path / "model.safetensors.index.json").exists() == sharded
    checkpoint = pretrained.read(tmp_path)
    inputs, attention = attend(model.float(), range(2, 8), [3] * 6)  # every offset is 0
    assert (checkpoint.layers, checkpoint.heads, checkpoint.d) == (2, 4, 24)
    for layer, head in np.ndindex(2, 4):
        expected = attention[layer][head]
        assert np.ptp(expected[-1]) > 0.02
        np.testing.assert_allclose(
            predicted(checkpoint, layer, head, inputs[layer]), expected, atol=1e-5
        )


@pytest.mark.parametrize("kind", ["llama", "gpt_neox"])
def test_rotary_scores_differ_at_other_offsets_and_a_caveat_says_so(tmp_path, kind):
    model = build(kind, True)
    model.save_pretrained(tmp_path)
    checkpoint = pretrained.read(tmp_path)
    inputs, attention = attend(model, range(2, 8))
    assert np.abs(predicted(checkpoint, 0, 0, inputs[0]) - attention[0][0]).max() > 0.01
    assert "offset 0" in checkpoint.caveats[1]
    assert ("shared by 2 heads" in checkpoint.caveats[-1]) == (kind == "llama")


@pytest.mark.parametrize("kind", [kind for kind in EXTRA if kind != "vit"])
def test_the_metric_is_that_of_the_tokens_that_each_layer_gets(tmp_path, tiny, kind):
    model, text = build(kind, True), pretrained.PASSAGES[0][:60]
    model.save_pretrained(tmp_path)
    shutil.copy(tiny / "tokenizer.json", tmp_path)
    inputs, _ = attend(model, tokens_of(tiny, text))
    checkpoint = pretrained.read(tmp_path)
    seen = checkpoint.in_metric([text])
    for layer, head in np.ndindex(2, 4):
        x = inputs[layer] - inputs[layer].mean(axis=0)
        scores = x @ checkpoint.head(layer, head).query_key @ x.T
        expected = np.linalg.svdvals(scores)[: checkpoint.p] / (len(x) - 1)
        np.testing.assert_allclose(seen.head(layer, head).singular_values, expected, rtol=1e-3)
    table = model.get_input_embeddings().weight.detach()
    np.testing.assert_array_equal(checkpoint.embeddings(), table)


def tokens_of(tiny, text):
    return Tokenizer.from_file(str(tiny / "tokenizer.json")).encode(text).ids


def in_windows(model, ids, layer, head, T):
    """The model's attention over all of `ids`, cut to each window and scaled to sum to 1."""
    inputs, attention = attend(model, ids)
    starts = range(0, len(ids) - T + 1, T)
    blocks = np.array([attention[layer][head, a : a + T, a : a + T] for a in starts])
    return [inputs[layer][a : a + T] for a in starts], blocks / blocks.sum(-1, keepdims=True)


SETTINGS = [(kind, {}) for kind in EXTRA if kind != "vit"]
SETTINGS += [("mistral", {"sliding_window": 2}), ("gpt2", {"scale_attn_weights": False})]
SETTINGS += [("gpt2", {"scale_attn_by_inverse_layer_idx": True})]


@pytest.mark.parametrize(("kind", "settings"), SETTINGS)
def test_samples_are_the_models_own_attention_within_each_window(tmp_path, tiny, kind, settings):
    model, texts = build(kind, False, **settings), ["Fourteen bytes", "no", "Six of"]
    for name, weights in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(weights, std=0.3)
    model.save_pretrained(tmp_path)
    shutil.copy(tiny / "tokenizer.json", tmp_path)
    for layer, head in [(0, 1), (1, 2)]:
        found = pretrained.read(tmp_path).samples(layer, head, texts, tokens=3)
        expected = [in_windows(model, tokens_of(tiny, text), layer, head, 3) for text in texts[::2]]
        for ours, theirs in zip(found, zip(*expected, strict=True), strict=True):
            np.testing.assert_allclose(ours, np.concatenate(theirs), atol=2e-5)


def test_a_long_text_is_read_in_pieces_and_can_be_projected_and_kept(tmp_path, tiny, monkeypatch):
    model, text = build("gpt2", False, n_positions=8), pretrained.PASSAGES[0][:21]
    model.save_pretrained(tmp_path)
    shutil.copy(tiny / "tokenizer.json", tmp_path)
    checkpoint, store = pretrained.read(tmp_path), tmp_path / "store"
    x, labels = checkpoint.samples(1, 0, text)
    assert (x.shape, labels.shape) == ((5, 4, 24), (5, 4, 4))
    second = in_windows(model, tokens_of(tiny, text)[8:16], 1, 0, 4)[1]
    np.testing.assert_allclose(labels[2:4], second, atol=1e-5)
    small, same = checkpoint.samples(1, 0, text[:20], d=3, basis="text", store=store)
    np.testing.assert_array_equal(same, labels)
    largest = np.linalg.svdvals(x.reshape(-1, 24))[:3]
    np.testing.assert_allclose(np.linalg.norm(small, axis=(0, 1)), largest, rtol=1e-5)
    monkeypatch.setattr("hdattention.pretrained.samples.language_model", None)
    again = checkpoint.samples(1, 0, text[:20], d=3, basis="text", store=store)
    np.testing.assert_array_equal(again[0], small)


@pytest.mark.parametrize(
    ("changes", "match"),
    [
        ({"layer": 3}, "layer must be"),
        ({"tokens": 1}, "tokens must be"),
        ({"d": 65}, "d must be .* to 64"),
        ({"text": ["", "abc"]}, "a passage of at least 4 tokens"),
        ({"basis": "text"}, "needs d"),
        ({"basis": "own", "d": 2}, "basis must be .*text"),
        ({"basis": np.eye(3, 64)}, r"of shape \(64, d\) .* not of shape \(3, 64\)"),
        ({"basis": np.eye(64, 3), "d": 2}, r"of shape \(64, 2\)"),
        ({"basis": np.full((64, 3), np.nan)}, "basis must be finite"),
    ],
)
def test_samples_that_cannot_be_had_are_refused(tiny, changes, match):
    with pytest.raises(InputError, match=match):
        pretrained.read(tiny).samples(**{"layer": 0, "head": 0, "text": "Some text"} | changes)


def test_what_needs_text_refuses_a_model_of_images(tmp_path):
    build("vit", False).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="needs a whole model that reads text"):
        pretrained.read(tmp_path).in_metric(["text"])


def test_only_a_gpt2_is_edited(tmp_path):
    build("bert", False).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="must be gpt2"):
        pretrained.truncate(pretrained.read(tmp_path), ["text"])


def test_the_weights_of_multihead_attention_give_its_own_attention():
    torch.manual_seed(0)
    attention, x = torch.nn.MultiheadAttention(24, 4, bias=False), torch.randn(6, 24)
    query, key, _ = attention.in_proj_weight.reshape(3, 4, 6, 24).mT
    checkpoint = pretrained.from_arrays(query, key)
    expected = attention(x, x, x, average_attn_weights=False)[1].detach()
    for head in range(4):
        found = predicted(checkpoint, 0, head, x.numpy())
        np.testing.assert_allclose(found, expected[head], atol=1e-6)
    halves = pretrained.from_arrays([query.bfloat16()] * 2, [key[:2]] * 2)
    assert (halves.layers, halves.heads) == (2, 4)
    np.testing.assert_array_equal(halves.head(1, 3).key, key[1].detach())
