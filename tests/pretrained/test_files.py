import errno
import hashlib
import json
import os
import pickle
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub import constants, hf_hub_download
from safetensors.numpy import load_file, save_file

from hdattention import InputError, pretrained
from hdattention.pretrained.names import INDEX, WEIGHTS

FIRST, SECOND = "h.0.attn.c_attn.weight", "h.1.attn.c_attn.weight"
COMMIT = "c0ffee" + "0" * 34


def refusal(model, match, error=InputError, **options):
    with pytest.raises(error, match=match) as caught:
        pretrained.read(model, **options).statistics()
    assert str(caught.value).isprintable()


def configure(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def shard(folder, **names):
    """Give each tensor a file of its own, and list `names` in the index as well."""
    tensors = load_file(folder / WEIGHTS) | {"wte.weight": np.ones(3, np.float32)}
    (folder / WEIGHTS).unlink()
    for name, tensor in tensors.items():
        save_file({name: tensor}, folder / f"{name}.safetensors")
    index = {name: f"{name}.safetensors" for name in tensors} | names
    (folder / INDEX).write_text(json.dumps({"weight_map": index}))


@pytest.mark.parametrize(
    ("changes", "match"),
    [
        ({"model_type": "t5"}, "model_type must be one of gpt2, bert.*not 't5'"),
        ({"model_type": ["gpt2"]}, "model_type must be one of"),
        ({"n_head": 5}, "5 heads do not divide"),
        ({"n_head": 0}, "n_head must be a whole number"),
        ({"n_head": None}, "n_head must be a whole number"),
        ({"n_layer": 10**400}, "n_layer must be a whole number"),
        ({"quantization_config": {"quant_method": "awq"}}, r"is quantised \(awq\)"),
        ({"quantization_config": {"quant_method": "gptq"}}, r"is quantised \(gptq\)"),
        ({"quantization_config": {"load_in_4bit": True}}, "is quantised"),
        ({"quantization": {"bits": 4}}, "is quantised"),
        ({"pruned_heads": {"1": [0]}}, "has pruned heads"),
        ({"transformers_weights": "../model/model.safetensors"}, "may only name"),
        ({"transformers_weights": "adapter_model.bin"}, "may only name"),
        ({"transformers_weights": "gone.safetensors"}, "has no gone.safetensors"),
        ({"n_layer": 3}, "lacks the tensor h.2"),
        ({"n_embd": 24}, r"has shape \(12, 36\), but config.json implies \(24, 72\)"),
        (
            {"model_type": "llama", "hidden_size": 12}
            | {"num_hidden_layers": 2, "num_attention_heads": 3},
            "not in the llama layout",
        ),
    ],
)
def test_a_configuration_that_does_not_fit_is_refused(folder, changes, match):
    configure(folder, **changes)
    refusal(folder, match)


@pytest.mark.parametrize("content", [b"", b"{", b"[1]", b"\xff\xfe\xfa", b"[" * 100_000])
def test_a_damaged_configuration_gets_one_line(folder, content):
    (folder / "config.json").write_bytes(content)
    refusal(folder, "config.json")


@pytest.mark.parametrize("keep", [0, 5, 40, -1])
def test_a_cut_weights_file_gets_one_line(folder, keep):
    path = folder / WEIGHTS
    path.write_bytes(path.read_bytes()[:keep])
    refusal(folder, "model.safetensors is damaged")


@pytest.mark.parametrize(
    ("tensors", "match"),
    [
        ({SECOND: np.full((12, 36), np.nan, np.float32)}, "NaN"),
        ({SECOND: np.ones((12, 36), np.int8)}, "not I8; quantised"),
        ({"other\n." + FIRST: np.ones((12, 36), np.float32)}, "more than one model"),
        ({"h.0.attn.c_attn.qweight": np.ones((2, 36), np.int32)}, "qweight, so .* quantised"),
        ({FIRST + "_scale": np.ones(36, np.float32)}, "weight_scale, so .* quantised"),
    ],
)
def test_unusable_tensors_are_refused(folder, tensors, match):
    save_file(load_file(folder / WEIGHTS) | tensors, folder / WEIGHTS)
    refusal(folder, match)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"pruned_heads": {"0": []}, "quantization_config": None, "auto_map": {}}, []),
        ({"position_embedding_type": "absolute"}, []),
        ({"position_embedding_type": "relative_key"}, ["directly (relative_key)"]),
        ({"position_embedding_type": "rotary"}, ["offset 0 only"]),
        ({"add_cross_attention": True}, ["cross-attention are left out"]),
    ],
)
def test_a_caveat_says_what_the_product_leaves_out(folder, changes, said):
    configure(folder, **changes)
    for words, caveat in zip(said, pretrained.read(folder).caveats[1:], strict=True):
        assert words in caveat


def test_a_tensor_that_the_family_lacks_gets_a_warning_and_a_caveat(folder):
    extra = {"h.0.attn.q_norm.weight": np.ones(4, np.float32)}
    save_file(load_file(folder / WEIGHTS) | extra, folder / WEIGHTS)
    with pytest.warns(RuntimeWarning, match="also holds q_norm"):
        assert "also holds q_norm" in pretrained.read(folder).caveats[-1]


@pytest.mark.parametrize("name", ["config.json", WEIGHTS])
def test_a_git_lfs_pointer_is_named(folder, name):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 3456\n"
    (folder / name).write_text(pointer)
    refusal(folder, f"{name} is only a Git LFS pointer")


def test_what_is_not_a_model_is_refused(folder, tmp_path):
    refusal(tmp_path / "absent", "is not a folder")
    refusal("./absent", "is not a folder")
    refusal("", "model must be")
    refusal(None, "model must be")
    refusal(folder / WEIGHTS, "is a file: give the folder")
    refusal(tmp_path, "has no config.json")
    refusal(folder, "revision applies to", revision="main")


@pytest.mark.parametrize(("layer", "head"), [(2, 0), (-1, 0), (0, 3), (0, 0.5)])
def test_a_head_that_does_not_exist_is_refused(folder, layer, head):
    with pytest.raises(InputError, match="must be a whole number from 0"):
        pretrained.read(folder).head(layer, head)


def test_neither_code_nor_pickles_run(folder, tmp_path):
    marker = tmp_path / "ran"

    class Marks:
        def __reduce__(self):
            return marker.touch, ()

    (folder / "pytorch_model.bin").write_bytes(pickle.dumps(Marks()))
    (folder / "custom.py").write_text(f"open({str(marker)!r}, 'w')")
    configure(folder, auto_map={"AutoConfig": "custom.Config", "AutoModel": "custom.Model"})
    with pytest.warns(RuntimeWarning, match="code of its own"):
        checkpoint = pretrained.read(folder)
    assert len(checkpoint.statistics()) == 6
    assert "auto_map" in checkpoint.caveats[-1]
    (folder / WEIGHTS).unlink()
    refusal(folder, "pickled weights .* are never loaded")
    assert not marker.exists()


@pytest.mark.parametrize(
    "name",
    [
        "../out.safetensors",
        "{}/out.safetensors",
        "..\\out.safetensors",
        "C:out.safetensors",
        "pytorch_model.bin",
        "a.safetensors\n",
        3,
    ],
)
def test_an_index_cannot_leave_its_folder(folder, tmp_path, name):
    shutil.copy(folder / WEIGHTS, tmp_path / "out.safetensors")
    shard(folder, **{FIRST: name.format(tmp_path) if isinstance(name, str) else name})
    refusal(folder, "may only name .safetensors files in its own folder")


@pytest.mark.parametrize(
    ("name", "match"),
    [("gone.safetensors", "has no gone.safetensors"), ("wte.weight.safetensors", "damaged")],
)
def test_an_index_that_misplaces_a_tensor_gets_one_line(folder, name, match):
    shard(folder, **{SECOND: name})
    refusal(folder, match)


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    """A stand-in for the Hub on loopback, serving `folder` as owner/model to an empty cache."""
    state = SimpleNamespace(asked=[], downloaded=[], mode="up")
    state.refusals, state.waited = {}, []  # for a file's name, the (status, headers) to give first
    clock = SimpleNamespace(sleep=state.waited.append)
    monkeypatch.setattr("huggingface_hub.utils._http.time", clock)

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            state.asked.append(self.path)
            if state.mode != "up":
                return
            path = folder / self.path.rsplit("/", 1)[1]
            if state.refusals.get(path.name):
                status, headers = state.refusals[path.name].pop(0)
                self.send_response(status)
                for header in (headers | {"Content-Length": "0"}).items():
                    self.send_header(*header)
                return self.end_headers()
            known = ("/owner/model/resolve/main/", f"/owner/model/resolve/{COMMIT}/")
            found = self.path.startswith(known) and path.is_file()
            body = path.read_bytes() if found else b""
            self.send_response(200 if found else 404)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
            self.send_header("Content-Length", str(len(body)))
            if not found:
                missing = "Revision" if self.path.startswith("/owner/model/") else "Repo"
                missing = "Entry" if self.path.startswith(known) else missing
                self.send_header("X-Error-Code", f"{missing}NotFound")
            self.end_headers()
            if self.command == "GET" and found:
                state.downloaded.append(path.name)
                self.wfile.write(body)

        do_GET = do_HEAD

        def log_message(self, *args):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    yield state
    server.shutdown()
    server.server_close()


def test_only_the_needed_files_are_downloaded_and_from_one_commit(hub, folder):
    shard(folder)
    for extra in ("pytorch_model.bin", "custom.py", "tokenizer.json"):
        (folder / extra).write_text("unused")
    checkpoint = pretrained.read("owner/model")
    assert checkpoint.statistics().equals(pretrained.read(folder).statistics())
    assert checkpoint.revision == COMMIT
    shards = [f"{FIRST}.safetensors", f"{SECOND}.safetensors"]
    assert hub.downloaded == ["config.json", INDEX, *shards]
    assert all(COMMIT in path or path.endswith("main/config.json") for path in hub.asked)


@pytest.mark.parametrize("sharded", [False, True])
def test_a_downloaded_model_is_read_without_a_network(hub, folder, sharded):
    if sharded:
        shard(folder)
    online = pretrained.read("owner/model").head(1, 1).singular_values
    hub.mode = "down"
    offline = pretrained.read("owner/model")
    assert offline.revision == COMMIT
    np.testing.assert_array_equal(offline.head(1, 1).singular_values, online)
    assert not hub.waited


@pytest.mark.parametrize("sharded", [False, True])
def test_the_weights_that_the_configuration_names_are_read(hub, folder, sharded):
    expected = pretrained.read(folder).head(1, 2).query
    decoy = {name: 2 * tensor for name, tensor in load_file(folder / WEIGHTS).items()}
    if sharded:
        shard(folder)
    listing = INDEX if sharded else WEIGHTS
    (folder / listing).rename(folder / f"tuned.{listing}")
    save_file(decoy, folder / WEIGHTS)
    configure(folder, transformers_weights=f"tuned.{listing}")
    for model in (folder, "owner/model"):
        np.testing.assert_array_equal(pretrained.read(model).head(1, 2).query, expected)
    assert WEIGHTS not in hub.downloaded


def test_an_adapter_beside_the_weights_is_refused(hub, folder):
    (folder / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    for model in (folder, "owner/model"):
        refusal(model, "has an adapter")
    assert WEIGHTS not in hub.downloaded


def test_shards_that_another_program_downloaded_are_read_offline(hub, folder, monkeypatch):
    shard(folder)
    for path in folder.iterdir():
        hf_hub_download("owner/model", path.name)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert pretrained.read("owner/model").statistics().equals(pretrained.read(folder).statistics())


def test_half_a_download_without_a_network_is_unavailable(hub, folder):
    shard(folder)
    pretrained.read("owner/model")
    hub.mode = "down"
    refusal(
        "owner/model", f"{SECOND}.safetensors .* cannot be reached", pretrained.UnavailableError
    )


def test_a_hub_that_does_not_answer_is_named_as_the_cause(hub):
    hub.mode = "down"
    refusal("owner/model", "cannot be reached", pretrained.UnavailableError)


def test_offline_mode_asks_nobody(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    refusal("owner/model", "HF_HUB_OFFLINE", pretrained.UnavailableError)
    assert not hub.asked
    assert not hub.waited


def test_refusals_from_the_hub(hub, folder):
    refusal("owner/absent", "no such model", pretrained.UnavailableError)
    refusal("owner/model", "v9.* no such branch", pretrained.UnavailableError, revision="v9")
    for status in (401, 403):
        hub.refusals["config.json"] = [(status, {"X-Error-Code": "GatedRepo"})]
        refusal("owner/model", "is gated: accept its terms", pretrained.UnavailableError)
    refusal("owner/model", "revision must be", revision="../x")
    refusal("owner/a--b", "nor a valid Hugging Face name")
    (folder / WEIGHTS).rename(folder / "pytorch_model.bin")
    refusal("owner/model", "pickled weights")
    assert not hub.waited
    assert hub.downloaded == ["config.json"]


@pytest.mark.parametrize(
    "changes", [{"model_type": "t5"}, {"quantization_config": {"quant_method": "awq"}}]
)
def test_a_configuration_is_refused_before_the_weights_are_downloaded(hub, folder, changes):
    configure(folder, **changes)
    refusal("owner/model", "model_type|quantised")
    assert hub.downloaded == ["config.json"]


def test_a_busy_hub_is_asked_again_after_the_wait_that_it_names(hub):
    limited = {"RateLimit": '"resolvers";r=0;t=90'}
    hub.refusals["config.json"] = [(429, limited)] * 2 + [(503, {"Retry-After": "40"})]
    hub.refusals[WEIGHTS] = [(429, {})]
    assert pretrained.read("owner/model").revision == COMMIT
    assert hub.waited == pytest.approx([90, 40], abs=1)
    hub.refusals["config.json"] = [(429, {})]
    assert pretrained.read("owner/model").revision == COMMIT
    assert len(hub.waited) == 2  # a downloaded model does not wait


@pytest.mark.parametrize("name", ["config.json", WEIGHTS])
def test_a_hub_that_stays_busy_is_named_as_the_cause(hub, name):
    hub.refusals[name] = [(429, {})] * 20
    refusal("owner/model", r"too busy \(HTTP 429\)", pretrained.UnavailableError)
    assert 20 < sum(hub.waited) < 60


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT])
def test_a_full_disk_is_named_as_the_cause(hub, monkeypatch, code):
    def write(*_, **__):
        raise OSError(code, os.strerror(code))  # as a failed write, it names no file

    monkeypatch.setattr("huggingface_hub.file_download.http_get", write)
    refusal(
        "owner/model", f"cannot be downloaded: .*{os.strerror(code)}", pretrained.UnavailableError
    )
