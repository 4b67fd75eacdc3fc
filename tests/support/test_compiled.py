"""A cached kernel is never stale, and nothing that happens to its cache stops it."""

import math
import os
import subprocess
import sys

import pytest

from hdattention.support.compiled import compiled

CONSTANTS = """
import numpy as np
from hdattention.support.compiled import inlined

DOTTED, NESTED, UNUSED = 1, 10, 5
TABLE = np.zeros(5000)
TABLE[2500] = 100

@inlined
def piece(x=1000):
    return x
"""
KERNELS = """
import constants
from constants import NESTED, TABLE, piece
from hdattention.support.compiled import compiled

@compiled
def dotted():
    return constants.DOTTED

@compiled
def nested():
    def inner():
        return NESTED
    return inner()

@compiled
def table():
    return int(TABLE[2500])

@compiled
def caller():
    return piece()

for kernel in (dotted, nested, table, caller):
    print(kernel(), "compiled" if kernel.stats.cache_misses else "loaded")
"""
TWO_KERNELS = """
from hdattention.support.compiled import compiled

@compiled
def add(x, y):
    return x + y

@compiled
def double(x):
    return add(x, x)

print(double(21), "compiled" if double.stats.cache_misses else "loaded")
"""


@pytest.fixture
def run(tmp_path):
    """Run a program from one file, in a new process with a hash seed of its own."""
    environment = os.environ | {
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONHASHSEED": "random",
    }
    environment.pop("NUMBA_CACHE_DIR", None)
    path = tmp_path / "program.py"

    def run(program):
        if not path.exists():
            path.write_text(program)
        output = subprocess.check_output([sys.executable, path], env=environment, text=True)
        return output.splitlines()

    return run


def test_an_edit_in_another_file_renews_only_the_kernels_that_use_it(run, tmp_path):
    constants = tmp_path / "constants.py"
    constants.write_text(CONSTANTS)
    assert run(KERNELS) == ["1 compiled", "10 compiled", "100 compiled", "1000 compiled"]
    constants.write_text("# a new line\n" + CONSTANTS.replace("10, 5", "10, 6"))
    assert run(KERNELS) == ["1 loaded", "10 loaded", "100 loaded", "1000 loaded"]
    constants.write_text(CONSTANTS.replace("1", "2"))
    assert run(KERNELS) == ["2 compiled", "20 compiled", "200 compiled", "2000 compiled"]


def test_a_damaged_cache_stops_nothing_and_heals_outside_a_read_only_package(run, tmp_path):
    (tmp_path / "__pycache__").touch()  # no folder can be made there, even by root
    run(TWO_KERNELS)
    # The caller's index is gone, so that the damage is met while it compiles.
    next(tmp_path.rglob("*double*.nbi")).unlink()
    next(tmp_path.rglob("*add*.nbi")).write_bytes(b"")
    assert [run(TWO_KERNELS) for _ in range(3)] == [["42 compiled"], ["42 compiled"], ["42 loaded"]]


def test_a_kernel_runs_where_no_cache_can_be_written(run, tmp_path):
    (tmp_path / "__pycache__").touch()
    (tmp_path / "cache").touch()
    assert run(TWO_KERNELS) == ["42 compiled"]


@compiled
def refuse(calls):
    calls[0] += 1
    raise ValueError


def test_a_kernels_own_error_is_raised_once_and_leaves_the_cache_on():
    calls = bytearray(1)
    with pytest.raises(ValueError):
        refuse(calls)
    assert calls[0] == 1
    assert refuse.stats.cache_path is not None


def test_without_numba_a_kernel_is_the_plain_function(run):
    program = """
import sys
sys.modules["numba"] = None
from hdattention.support.compiled import compiled, exp, inlined, pasted
print(compiled(abs) is inlined(abs) is pasted(abs) is abs)
for x in (-20.5, 0.0, 33.3):
    print(float(exp(x)))
"""
    plain, *values = run(program)
    assert plain == "True"
    expected = [math.exp(x) for x in (-20.5, 0.0, 33.3)]
    assert list(map(float, values)) == pytest.approx(expected, rel=1e-13)
