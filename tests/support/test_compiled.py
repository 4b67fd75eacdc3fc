"""Kernels are compiled once, and nothing that happens to their cache stops them."""

import os
import subprocess
import sys

import pytest

MODULE = """
from hdattention.support.compiled import compiled

@compiled
def add(x, y):
    if x < 0:
        raise ValueError
    return x + y

@compiled
def double(x):
    return add(x, x)

@compiled
def negative(x):
    return -x

print(double(21), sum(double.stats.cache_misses.values()), flush=True)
"""
FORK = """
import multiprocessing
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(eval, ["__import__('__main__').negative(3)"]))
try:
    double(-1)
except ValueError:
    print(double.stats.cache_path is not None)
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "package").mkdir()
    environment = os.environ | {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    environment.pop("NUMBA_CACHE_DIR", None)
    (tmp_path / "package" / "kernel.py").write_text(MODULE)
    command = [sys.executable, tmp_path / "package" / "kernel.py"]
    return lambda: subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def printed(process):
    return process.communicate()[0].split()


def test_processes_that_start_together_compile_once_outside_a_read_only_package(start, tmp_path):
    (tmp_path / "package" / "__pycache__").touch()  # no folder can be made there, even by root
    assert sorted(map(printed, [start(), start()])) == [["42", "0"], ["42", "1"]]


def test_a_damaged_cache_stops_nothing_and_heals(start, tmp_path):
    printed(start())
    # The caller's index is gone, so that the damage is met while it compiles.
    next(tmp_path.rglob("*double*.nbi")).unlink()
    next(tmp_path.rglob("*add*.nbi")).write_bytes(b"")
    assert [printed(start()) for _ in range(3)] == [["42", "1"], ["42", "1"], ["42", "0"]]


def test_a_kernel_runs_where_no_cache_can_be_written(start, tmp_path):
    (tmp_path / "package" / "__pycache__").touch()
    (tmp_path / "cache").touch()
    assert printed(start()) == ["42", "1"]


def test_a_fork_loads_kernels_and_a_kernels_own_error_leaves_the_cache_on(start, tmp_path):
    (tmp_path / "package" / "kernel.py").write_text(MODULE + FORK)
    assert printed(start()) == ["42", "1", "-3", "True"]
