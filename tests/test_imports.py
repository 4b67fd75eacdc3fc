import shutil
import subprocess
import sys
from pathlib import Path

import hdattention as hd
from hdattention.jobs.code import code_hash

HEAVY = {"pandas", "torch", "dask", "distributed", "joblib", "matplotlib", "tqdm"}


def loaded_by(program):
    program += "\nimport sys; print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    return set(done.stderr.decode().split())


def test_the_package_loads_nothing_until_a_name_is_used():
    assert not loaded_by("import hdattention") & {*HEAVY, "numpy"}
    assert all(getattr(hd, name).__name__ == name for name in hd.__all__)
    assert {"Problem", "solve", "sweep"} <= set(dir(hd))


def test_solve_loads_only_what_solving_needs(tmp_path):
    line = ["solve", "--alpha=1", "--weight-decay=0.1", f"--out={tmp_path / 'point.csv'}"]
    loaded = loaded_by(f"from hdattention.cli import main; assert main({line}) == 0")
    assert not loaded & {*HEAVY, "hdattention.training"}


def test_solve_and_simulate_need_no_plumbing_and_load_neither_store_nor_runner():
    absent = [
        "cloudpickle",
        "filelock",
        "joblib",
        "numba",
        "pandas",
        "psutil",
        "scipy",
        "threadpoolctl",
        "tqdm",
    ]
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
        "import hdattention as hd\n"
        "problem = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.3, noise=0.5)\n"
        "hd.solve(problem)\n"
        "assert hd.simulate(problem, 6).converged"
    )
    jobs = {name for name in loaded_by(program) if name.startswith("hdattention.jobs.")}
    assert jobs == {"hdattention.jobs.code"}


def test_reading_runs_from_a_store_does_not_load_the_compiler(tmp_path):
    program = (
        "import hdattention as hd\n"
        "problem = hd.Problem(hd.MarchenkoPastur(0.5), alpha=1, weight_decay=0.1)\n"
        f"hd.sweep(problem, 8, 1, store={str(tmp_path)!r})"
    )
    assert ["numba" in loaded_by(program) for _ in range(2)] == [True, False]


def test_code_edited_between_the_import_and_its_use_is_given_neither_name(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(hd.__file__).parent, tmp_path / "hdattention", ignore=ignored)
    edit = "import hdattention; open('hdattention/theory/new.py', 'w').close()\n"
    show = "from hdattention.jobs.code import *; print(*map(code_hash, sys.argv[1:]))"

    def hashes(program):
        command = [sys.executable, "-c", "import sys;" + program, "theory", "training"]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    (during, training), (after, _) = hashes(edit + show), hashes(show)
    assert len({code_hash("theory"), during, after}) == 3
    assert training == code_hash("training")
