import subprocess
import sys
import tracemalloc

import pytest

import hdattention as hd
from hdattention.training import limits
from hdattention.training.checks import check_trainable
from hdattention.training.options import Options
from hdattention.training.simulation import train

PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.01)


@pytest.mark.parametrize(
    ("changes", "d", "message"),
    [
        ({"weight_decay": 0}, 50, "weight_decay must be above 0"),
        ({}, 1, "d must be a whole number"),
        ({}, 10**6, "d must be a whole number"),
        ({"alpha": 1e-6}, 50, "no sample"),
        ({"width": 1e-3}, 50, "no column"),
        ({"target": hd.MarchenkoPastur(1e-3)}, 50, "no column"),
        ({"target": hd.PowerLaw(1, 40)}, 50, "d must be 40"),
        ({"inputs": hd.Tokens(covariance=[1, 2, 3])}, 50, "d must be 3, the tokens'"),
        ({"alpha": 1e4}, 1000, r"would need 8\d,\d\d\d\.\d GB"),
    ],
)
def test_refusals(changes, d, message):
    with pytest.raises(hd.InputError, match=message):
        hd.simulate(PROBLEM.replace(**changes), d)


@pytest.mark.parametrize(
    "bad",
    [
        {"optimizer": "newton"},
        {"batch_size": 64},
        {"batch_size": 0, "optimizer": "sgd"},
        {"start": "zero"},
        {"start": "target", "optimizer": "amp"},
        {"tol": 0},
        {"tol": float("nan")},
        {"record": -1},
        {"init_seed": 1.5},
        {"init_scale": 0},
        {"max_steps": 0},
        {"learning_rate": 0.1},
        {"device": 3},
    ],
)
def test_bad_options_are_named(bad):
    with pytest.raises(hd.InputError, match=next(iter(bad))):
        Options(**bad)


@pytest.mark.parametrize("device", ["abacus", "meta"])
def test_an_unusable_device_is_refused(device):
    with pytest.raises(hd.InputError, match="device"):
        check_trainable(PROBLEM, 20, Options(device=device))


def test_a_container_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    (tmp_path / "memory.max").write_text("max\n")
    assert check_trainable(PROBLEM, 400, Options()) < 10**9
    (tmp_path / "memory.max").write_text("300000000\n")
    with pytest.raises(hd.InputError, match=r"there is 0\.3 GB"):
        check_trainable(PROBLEM, 400, Options())


def test_memory_stays_within_twice_the_tokens_and_within_the_estimate():
    problem, d, options = PROBLEM.replace(alpha=8), 100, Options(max_steps=2)
    hd.simulate(PROBLEM, 8)  # loads the kernels
    tracemalloc.start()
    run = train(problem, d, 0, options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * (4 * run.n * 2 * d)
    assert (
        peak < check_trainable(problem, d, options) - limits.INTERPRETER_BYTES - limits.SHARED_BYTES
    )


def test_the_memory_of_sgd_grows_with_neither_steps_nor_batches():
    def peak(**options):
        tracemalloc.start()
        hd.simulate(PROBLEM.replace(alpha=1e9), 16, optimizer="sgd", **options)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(max_steps=1)
    small = peak(max_steps=2, batch_size=1000)
    assert peak(max_steps=100, batch_size=1000) < 1.1 * small  # its tokens would take 13 MB
    assert peak(max_steps=2, batch_size=50_000) < 1.1 * small


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
def test_a_limit_on_address_space_counts_and_no_optimiser_loads_torch():
    code = """
import resource, sys, psutil, hdattention as hd
problem = hd.Problem(hd.MarchenkoPastur(0.5), 0.5, 0.1)
simulate = hd.simulate
room = psutil.Process().memory_info().vms + 600 * 10**6
resource.setrlimit(resource.RLIMIT_AS, (room, room))
assert simulate(problem, 8).converged and simulate(problem, 8, optimizer="adam").converged
assert "torch" not in sys.modules
try:
    simulate(problem.replace(alpha=100), 100)
except hd.InputError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "GB of memory; there is 0." in done.stdout, done.stderr
