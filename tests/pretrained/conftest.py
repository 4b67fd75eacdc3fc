import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from hdattention import pretrained


@pytest.fixture
def folder(tmp_path):
    """A two-layer checkpoint in the GPT-2 layout, with its attention weights only."""
    path = tmp_path / "model"
    path.mkdir()
    rng = np.random.default_rng(0)
    tensors = {
        f"h.{layer}.attn.c_attn.weight": rng.standard_normal((12, 36), dtype=np.float32)
        for layer in range(2)
    }
    save_file(tensors, path / "model.safetensors")
    config = {"model_type": "gpt2", "n_layer": 2, "n_head": 3, "n_embd": 12}
    (path / "config.json").write_text(json.dumps(config))
    return path


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a whole, untrained GPT-2."""
    path = tmp_path_factory.mktemp("tiny")
    pretrained.untrained(path)
    return path
