"""Kernels are compiled once, and cached even where the package cannot be written to."""

import os
import subprocess
import sys

MODULE = """
from hdattention.support.compiled import compiled

@compiled
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_misses.values()))
"""


def test_processes_that_start_together_compile_once_outside_a_read_only_package(tmp_path):
    package = tmp_path / "package"
    package.mkdir()
    (package / "kernel.py").write_text(MODULE)
    (package / "__pycache__").touch()  # no folder can be made there, even by root
    environment = os.environ | {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    environment.pop("NUMBA_CACHE_DIR", None)
    command = [sys.executable, package / "kernel.py"]
    started = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for _ in "12"]
    assert sorted(each.communicate()[0].split() for each in started) == [
        [b"42", b"0"],
        [b"42", b"1"],
    ]
