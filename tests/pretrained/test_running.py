"""A model run on text, against `transformers` on the same folder."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tokenizers
import torch
import transformers
from tokenizers.processors import BertProcessing, RobertaProcessing, TemplateProcessing

from hdattention import InputError, pretrained

SIZES = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2, "vocab_size": 32}
SIZES |= {"intermediate_size": 8, "num_key_value_heads": 2, "initializer_range": 0.3}
IDS = np.random.default_rng(0).integers(4, 32, 29).tolist()
TEXT = " ".join(map(str, IDS))
FIRST, SECOND = (passage[:60] for passage in pretrained.PASSAGES[:2])


def save(folder, kind, processor=None, sizes=None, **settings):
    """A random model whose words are the numbers up to 31. `settings` go into config.json."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES | (sizes or {}))
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(i): i for i in range(32)}, "0"))
    words.normalizer = tokenizers.normalizers.BertNormalizer()
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    if processor:
        words.post_processor = processor
    words.enable_padding(length=40)
    words.enable_truncation(5, stride=1, direction="left")
    words.save(str(folder / "tokenizer.json"))
    return pretrained.read(folder)


@torch.no_grad()
def theirs(folder, pieces):
    """The attention of layer 1, head 1, within the windows of four tokens of each piece."""
    model = transformers.AutoModel.from_pretrained(folder, attn_implementation="eager")
    blocks = []
    for ids in pieces:
        A = model(torch.tensor([ids]), output_attentions=True).attentions[1][0, 1].numpy()
        blocks += [A[a : a + 4, a : a + 4] for a in range(0, len(ids) - 3, 4)]
    return blocks / np.sum(blocks, axis=-1, keepdims=True)


@pytest.mark.parametrize(
    ("kind", "positions", "processor", "opening", "closing"),
    [
        ("llama", 12, TemplateProcessing("2 $A", None, [("2", 2)]), [2], []),
        ("qwen2", 13, TemplateProcessing("$A 3", None, [("3", 3)]), [], [3]),
        ("bert", 12, BertProcessing(("3", 3), ("2", 2)), [2], [3]),
        ("distilbert", 15, TemplateProcessing("2 $A 3", None, [("2", 2), ("3", 3)]), [2], [3]),
        ("roberta", 14, RobertaProcessing(("3", 3), ("2", 2)), [2], [3]),
        ("gpt2", 12, None, [], []),
    ],
)
def test_every_piece_opens_and_closes_as_a_text_does(
    tmp_path, kind, positions, processor, opening, closing
):
    model = save(tmp_path, kind, processor, {"max_position_embeddings": positions})
    room = 12 - len(opening + closing)
    pieces = [opening + IDS[a : a + room] + closing for a in range(0, len(IDS), room)]
    labels = model.samples(1, 1, TEXT).labels
    np.testing.assert_allclose(labels, theirs(tmp_path, pieces), atol=1e-5)
    with pytest.raises(InputError, match="at least 2 tokens"):  # the normaliser leaves nothing
        model.samples(1, 1, "\N{ZERO WIDTH SPACE}", tokens=2)


ALTERNATING = {"sliding_window": 2, "layer_types": ["sliding_attention", "full_attention"]}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("llama", {"is_causal": False}),
        ("gpt2", {"is_causal": False}),
        ("gpt_neox", {"is_causal": False}),
        ("mistral", {"is_causal": False, "sliding_window": 2}),
        ("mistral", ALTERNATING | {"head_dim": 8}),
        ("qwen2", ALTERNATING | {"use_sliding_window": True}),
        ("bert", {"is_decoder": True}),
        ("llama", {"rope_scaling": {"type": "linear", "factor": 4.0}}),
        ("gpt_neox", {"rope_parameters": None, "rotary_pct": 0.5, "rotary_emb_base": 10}),
    ],
)
def test_the_configuration_means_what_it_means_to_transformers(tmp_path, kind, settings):
    plain = save(tmp_path / "plain", kind).samples(1, 1, TEXT).labels
    labels = save(tmp_path, kind, **settings).samples(1, 1, TEXT).labels
    np.testing.assert_allclose(labels, theirs(tmp_path, [IDS]), atol=1e-5)
    assert np.abs(labels - plain).max() > 1e-2


def test_how_a_model_was_last_run_changes_nothing(tmp_path):
    plain = save(tmp_path / "plain", "bert").samples(1, 1, TEXT).labels
    settings = {"output_attentions": True, "return_dict": False, "chunk_size_feed_forward": 7}
    settings |= {"dtype": "bfloat16", "experts_implementation": "absent"}
    np.testing.assert_array_equal(save(tmp_path, "bert", **settings).samples(1, 1, TEXT)[1], plain)


def test_a_model_that_sees_ahead_has_no_next_token_loss(tmp_path):
    with pytest.raises(InputError, match="is not causal"):
        pretrained.truncate(save(tmp_path, "gpt2", is_causal=False), TEXT, ["as trained"])


@pytest.mark.parametrize(
    ("kind", "settings", "scaled"),
    [
        ("llama", {"rope_parameters": {"rope_type": "default", "rope_theta": 50}}, None),
        ("llama", {"rope_parameters": None, "rope_theta": 7, "rope_scaling": None}, None),
        ("gpt_neox", {"rope_parameters": None, "rotary_pct": 0.5, "rotary_emb_base": 10}, None),
        ("llama", {"rope_scaling": {"type": "linear", "factor": 4.0}}, "linear"),
        ("mistral", {"rope_parameters": {"rope_type": "yarn", "factor": 4.0}}, "yarn"),
    ],
)
def test_the_samples_rotary_gives_their_labels_or_a_caveat_says_why_not(
    tmp_path, kind, settings, scaled
):
    model = save(tmp_path, kind, **settings)
    samples, head = model.samples(1, 1, TEXT), model.head(1, 1)
    q, k = (samples.rotary.turn(samples.x @ w, np.arange(4)) for w in (head.query, head.key))
    A = np.tril(np.exp(q @ k.mT / np.sqrt(model.p)))
    gap = np.abs(A / A.sum(axis=-1, keepdims=True) - samples.labels).max()
    said = [caveat for caveat in model.caveats if "scaled" in caveat]
    assert list(samples.caveats) == said
    if scaled:
        assert gap > 1e-2
        assert scaled in said[0]
    else:
        assert gap < 1e-5
        assert not said


def test_two_calls_on_a_layer_share_their_coordinates(tiny):
    model = pretrained.read(tiny)
    full, small = model.samples(1, 0, FIRST), model.samples(1, 0, FIRST, d=6)
    other = pretrained.read(tiny).samples(1, 2, SECOND, tokens=3, d=8)
    assert (full.basis, full.rotary) == (None, None)
    np.testing.assert_array_equal(other.basis[:, :6], small.basis)
    np.testing.assert_allclose(small.x, full.x @ small.basis, atol=1e-5)
    np.testing.assert_allclose(small.basis.T @ small.basis, np.eye(6), atol=1e-6)
    reference = model.samples(1, 0, "\n\n".join(pretrained.PASSAGES)).x.reshape(-1, 64)
    largest = np.linalg.svdvals(reference)[:6]
    np.testing.assert_allclose(np.linalg.norm(reference @ small.basis, axis=0), largest, rtol=1e-3)


def test_several_heads_in_one_pass_get_the_samples_that_each_gets_alone(tiny, tmp_path):
    model, places = pretrained.read(tiny), [(2, 1), (0, 3), (2, 0), (1, 1), (0, 3)]
    options = {"text": [FIRST, SECOND], "d": 5, "basis": "text"}
    model.samples(0, 3, **options, store=tmp_path)  # so that only some are missing
    together = model.samples_of(places, **options, store=tmp_path)
    for place, found in zip(places, together, strict=True):
        np.testing.assert_equal(vars(found), vars(model.samples(*place, **options)))
    with pytest.raises(InputError, match=r"must be a \(layer, head\), not 2"):
        model.samples_of((2, 1), FIRST)


def test_a_basis_is_taken_back_and_the_store_tells_bases_apart(tiny, tmp_path):
    model = pretrained.read(tiny)
    own = model.samples(1, 0, FIRST, d=3, basis="text", store=tmp_path)
    np.testing.assert_array_equal(model.samples(1, 0, FIRST, basis=own.basis).x, own.x)
    flipped = model.samples(1, 0, FIRST, basis=torch.tensor(-own.basis), store=tmp_path)
    np.testing.assert_array_equal(flipped.x, -own.x)


def test_a_basis_depends_neither_on_signs_nor_on_round_off_where_the_text_is_short(
    tiny, monkeypatch
):
    eigh, rng = np.linalg.eigh, np.random.default_rng(0)

    def elsewhere(matrix):
        result = eigh(matrix * (1 + 2e-16 * rng.standard_normal(matrix.shape)))
        return result._replace(eigenvectors=-result.eigenvectors)

    usual = pretrained.read(tiny).samples(0, 0, "Ten bytes.", d=20, basis="text").basis
    monkeypatch.setattr(np.linalg, "eigh", elsewhere)
    other = pretrained.read(tiny).samples(0, 0, "Ten bytes.", d=20, basis="text").basis
    np.testing.assert_allclose(other, usual, atol=1e-3)


def test_groups_are_the_places_of_the_passages(tiny, tmp_path):
    model, texts = pretrained.read(tiny), ["", "Eight b.", "no", " \n\t  ", "Four", "Eight b."]
    samples = model.samples(0, 0, texts, store=tmp_path)
    assert samples.groups.tolist() == [1, 1, 4, 1, 1]
    assert model.samples(0, 0, texts[1:], store=tmp_path).groups.tolist() == [0, 0, 3, 0, 0]
    x, labels = samples
    assert (len(samples), x.shape, labels.shape) == (2, (5, 4, 64), (5, 4, 4))


CALLS = {
    "samples": lambda model, text: model.samples(1, 0, text).labels,
    "in_metric": lambda model, text: model.in_metric(text).head(1, 0).singular_values,
    "truncate": lambda model, text: pretrained.truncate(model, text, ["as trained"]).loss,
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_every_call_takes_text_in_the_same_forms(tiny, call):
    model = pretrained.read(tiny)
    expected = call(model, [FIRST])
    for text in (FIRST, ["", FIRST, "\n \r\n  "], pd.Series([FIRST], [7]), iter(np.array([FIRST]))):
        np.testing.assert_array_equal(call(model, text), expected)
    for text, match in [
        ([FIRST, "caf\udce9"], r"passage 1 has the stray surrogate '\\udce9' at character 3"),
        (["", " "], "must not be blank"),
        ([FIRST, float("nan")], "passage 1 must be text"),
        ({"title": FIRST}, "not a dict"),
        (pd.DataFrame({"title": [FIRST]}), "not a DataFrame"),
        (FIRST.encode(), "not bytes"),
    ]:
        with pytest.raises(InputError, match=match):
            call(model, text)


@torch.no_grad()
def test_a_long_passage_has_the_loss_and_the_metric_of_its_pieces(tmp_path):
    model = save(tmp_path, "gpt2", sizes={"max_position_embeddings": 14})
    table = pretrained.truncate(model, ["", "7", TEXT], ["as trained"])
    own = transformers.GPT2LMHeadModel.from_pretrained(tmp_path)
    pieces = torch.tensor(IDS[:28]).reshape(2, 14)  # the last token is alone, and not predicted
    assert (table.passage.tolist(), table.tokens.tolist()) == ([2], [26])
    assert table.loss[0] == pytest.approx(own(pieces, labels=pieces).loss.item(), rel=1e-5)
    apart = [" ".join(map(str, IDS[a : a + 14])) for a in (0, 14, 28)]
    np.testing.assert_array_equal(CALLS["in_metric"](model, TEXT), CALLS["in_metric"](model, apart))


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_the_callers_autocast_and_device_change_nothing_and_stay(tiny, call):
    expected = call(pretrained.read(tiny), FIRST)
    with torch.autocast("cpu"), torch.device("meta"):
        found = call(pretrained.read(tiny), FIRST)
        assert torch.is_autocast_enabled("cpu")
        assert torch.ones(1).is_meta
    np.testing.assert_array_equal(found, expected)


def test_a_missing_pooler_does_not_move_the_callers_seed(tmp_path, tiny):
    config = transformers.BertConfig(**SIZES | {"vocab_size": 256})
    transformers.BertForMaskedLM(config).save_pretrained(tmp_path)
    shutil.copy(tiny / "tokenizer.json", tmp_path)
    before = torch.get_rng_state()
    pretrained.read(tmp_path).samples(0, 0, FIRST)
    assert torch.equal(torch.get_rng_state(), before)
