"""Each layout against the attention that `transformers` itself computes."""

import numpy as np
import pytest
import torch
import transformers

from hdattention import pretrained

SIZES = {"hidden_size": 24, "num_attention_heads": 4, "num_hidden_layers": 2, "vocab_size": 11}
GROUPED = {"intermediate_size": 8, "num_key_value_heads": 2}
EXTRA = {
    "gpt2": {},
    "bert": {"intermediate_size": 8},
    "roberta": {"intermediate_size": 8},
    "xlm-roberta": {"intermediate_size": 8},
    "llama": GROUPED | {"head_dim": 10},
    "mistral": GROUPED | {"num_key_value_heads": 4},
    "qwen2": GROUPED | {"num_key_value_heads": 1},
}
CASES = [
    (kind, dtype, prefixed, sharded)
    for kind in ("gpt2", "bert", "llama")
    for dtype in ("float32", "float16", "bfloat16")
    for prefixed in (False, True)
    for sharded in (False, True)
] + [(kind, "float32", True, False) for kind in ("roberta", "xlm-roberta", "mistral", "qwen2")]


def build(kind, prefixed):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, initializer_range=0.2, **SIZES, **EXTRA[kind])
    with_head = (
        transformers.AutoModelForMaskedLM if "bert" in kind else transformers.AutoModelForCausalLM
    )
    auto = with_head if prefixed else transformers.AutoModel
    return auto.from_config(config, attn_implementation="eager").eval()


def attend(model, positions):
    """The tokens that enter each layer's attention, and the attention (heads, T, T) it gives."""
    inputs = []
    for name, module in model.named_modules():
        if name.endswith(("c_attn", "self.query", "q_proj")):
            module.register_forward_pre_hook(lambda _, args: inputs.append(args[0][0].numpy()))
    ids = torch.arange(2, 8)[None]
    with torch.no_grad():
        output = model(
            ids,
            attention_mask=torch.ones_like(ids),
            position_ids=torch.tensor([positions]),
            output_attentions=True,
        )
    return inputs, [layer[0].numpy() for layer in output.attentions]


def predicted(checkpoint, layer, head, x):
    scores = x @ checkpoint.head(layer, head).query_key @ x.T / np.sqrt(checkpoint.p)
    weights = np.exp(scores) if checkpoint.layout == "bert" else np.tril(np.exp(scores))
    return weights / weights.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(("kind", "dtype", "prefixed", "sharded"), CASES)
def test_the_product_gives_the_models_own_attention(tmp_path, kind, dtype, prefixed, sharded):
    model = build(kind, prefixed).to(getattr(torch, dtype))
    model.save_pretrained(tmp_path, max_shard_size="4KB" if sharded else "1GB")
    assert (tmp_path / "model.safetensors.index.json").exists() == sharded
    checkpoint = pretrained.read(tmp_path)
    inputs, attention = attend(model.float(), [3] * 6)  # one position, so every offset is 0
    assert (checkpoint.layers, checkpoint.heads, checkpoint.d) == (2, 4, 24)
    for layer, head in np.ndindex(2, 4):
        expected = attention[layer][head]
        assert np.ptp(expected[-1]) > 0.02
        np.testing.assert_allclose(
            predicted(checkpoint, layer, head, inputs[layer]), expected, atol=1e-5
        )


def test_rotary_scores_differ_at_other_offsets_and_a_caveat_says_so(tmp_path):
    model = build("llama", True)
    model.save_pretrained(tmp_path)
    checkpoint = pretrained.read(tmp_path)
    inputs, attention = attend(model, list(range(6)))
    assert np.abs(predicted(checkpoint, 0, 0, inputs[0]) - attention[0][0]).max() > 0.01
    assert "offset 0" in checkpoint.caveats[1]
    assert "shared by 2 heads" in checkpoint.caveats[2]
