import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from threadpoolctl import OpenBLASController, threadpool_info, threadpool_limits

from hdattention import InputError
from hdattention.jobs.grid import product
from hdattention.jobs.runner import run_tasks
from hdattention.support.caveats import CaveatWarning

# A plain script with no main guard. Points from `held` on wait for the file "go".
SCRIPT = """
import pathlib, signal, sys, time
from hdattention.jobs.runner import run_tasks
from hdattention.jobs.task import Code, Task

def compute(x, name, held):
    pathlib.Path(f"{name}-{x}").touch()
    while x >= held and not pathlib.Path("go").exists():
        time.sleep(0.02)
    return [{"square": x * x}]

# A shell starts a background job, such as these tests may be, with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
name, held, workers = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
code = Code(str)
tasks = [Task("squares", {"x": x}, lambda x=x: compute(x, name, held), code) for x in range(6)]
try:
    print([o.rows[0]["square"] for o in run_tasks(tasks, store="store", workers=workers)])
except KeyboardInterrupt:
    sys.exit(130)
"""
SQUARES = "[0, 1, 4, 9, 16, 25]\n"


@pytest.fixture
def start(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    started = []

    def start(*arguments):
        command = [sys.executable, "script.py", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, cwd=tmp_path, start_new_session=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()


def column(outcomes, name):
    return [outcome.rows[0][name] for outcome in outcomes]


def test_a_small_job_runs_here_longest_first_on_one_thread(square):
    seen = []

    def task(x):
        threads = lambda: {pool["num_threads"] for pool in threadpool_info()}  # noqa: E731
        return square(x, lambda: seen.append((x, threads())), seconds=x / 100)

    with threadpool_limits(2):
        outcomes = run_tasks([task(1), task(3), task(2)])
    assert seen == [(3, {1}), (2, {1}), (1, {1})]
    assert column(outcomes, "square") == [1, 9, 4]


def test_workers_are_reused_between_calls(square):
    tasks = [square(x) for x in range(4)]
    first, second = (set(column(run_tasks(tasks, workers=2), "pid")) for _ in range(2))
    assert first == second
    assert len(first - {os.getpid()}) == 2


def test_tasks_that_do_not_fit_together_run_one_after_another(square):
    tasks = [square(x, lambda: time.sleep(0.2), memory=6 * 10**9) for x in (1, 2)]
    outcomes = run_tasks(tasks, workers=2, memory=10**10)
    assert column(outcomes, "end")[0] <= column(outcomes, "start")[1]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_failure_is_an_outcome_and_is_retried(square, tmp_path, workers):
    needed = tmp_path / "needed"
    tasks = [square(1), square(2, needed.stat)]
    good, bad = run_tasks(tasks, store=tmp_path, workers=workers)
    assert good.error is None
    assert bad.error.startswith("FileNotFoundError")
    needed.touch()
    assert column(run_tasks(tasks, store=tmp_path, workers=workers), "square") == [1, 4]


@pytest.mark.parametrize("category", [CaveatWarning, UserWarning, np.exceptions.RankWarning])
def test_a_warning_comes_once_and_in_its_category_from_a_worker_and_from_the_store(
    square, tmp_path, category
):
    tasks = [square(x, lambda: warnings.warn("mind this", category, stacklevel=1)) for x in (1, 2)]
    for _ in range(2):
        with pytest.warns(category, match="mind this") as caught:
            run_tasks(tasks, store=tmp_path, workers=2)
        assert [each.category for each in caught] == [category]


def test_sweeps_that_overlap_in_threads_keep_their_own_warnings_and_leave_no_trace(square):
    first_runs, second_runs, first_ended = (threading.Event() for _ in range(3))
    threads_in_second = []

    def in_first():
        first_runs.set()
        assert second_runs.wait(60)
        warnings.warn("first", stacklevel=1)

    def in_second():
        second_runs.set()
        assert first_ended.wait(60)
        threads_in_second.extend(pool["num_threads"] for pool in threadpool_info())
        warnings.warn("second", stacklevel=1)

    def state():
        return threadpool_info(), list(warnings.filters), warnings.showwarning

    run_tasks([square(1)])  # this loads all that a sweep needs
    with threadpool_limits(2), pytest.warns() as caught, ThreadPoolExecutor(2) as pool:
        OpenBLASController.clear_controlling_thread()  # as if two were the default
        before = state()
        first = pool.submit(run_tasks, [square(1, in_first)])
        assert first_runs.wait(60)
        second = pool.submit(run_tasks, [square(2, in_second)])
        first.result()
        warnings.warn("meanwhile", stacklevel=1)
        first_ended.set()
        outcomes = first.result() + second.result()
        warnings.warn("later", stacklevel=1)
        assert state() == before
    assert [[each.text for each in o.warnings] for o in outcomes] == [["first"], ["second"]]
    assert [str(each.message) for each in caught] == ["first", "meanwhile", "second", "later"]
    assert set(threads_in_second) == {1}


def test_a_worker_that_dies_costs_at_most_its_own_point(square, tmp_path):
    def die_once():
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)

    tasks = [square(1, die_once), square(2, lambda: os._exit(1)), square(3)]
    once, always, never = run_tasks(tasks, workers=2)
    assert column([once, never], "square") == [1, 9]
    assert "died" in always.error


class Unpackable:
    def __reduce__(self):
        return int, ("not a number",)


def test_what_no_worker_can_be_trusted_with_is_computed_here(square):
    lock, unpackable = threading.Lock(), Unpackable()
    tasks = [
        square(1, code=lambda: str(os.getpid())),
        square(2, own=lambda: [str(os.getpid())]),
        square(3, own=lambda: [None]),
        square(4, lambda: lock),
        square(5, lambda: unpackable),
        square(6),
    ]
    here = [pid == os.getpid() for pid in column(run_tasks(tasks, workers=2), "pid")]
    assert here == [True, True, True, True, True, False]


@pytest.mark.parametrize("setting", [1, 2])
def test_a_long_job_takes_the_workers_that_the_environment_sets(square, monkeypatch, setting):
    monkeypatch.setenv("HDATTENTION_WORKERS", str(setting))
    pids = set(column(run_tasks([square(x, seconds=100) for x in range(4)]), "pid"))
    assert len(pids) == setting
    assert (os.getpid() in pids) == (setting == 1)


@pytest.mark.parametrize("interrupt", [False, True], ids=["SIGKILL", "Ctrl-C"])
def test_after_a_stop_a_rerun_computes_only_the_rest(start, tmp_path, wait_until, interrupt):
    first = start("first", 3, 2)
    wait_until(lambda: len(list(tmp_path.glob("first-*"))) == 5)
    workers = psutil.Process(first.pid).children()
    if interrupt:
        os.killpg(first.pid, signal.SIGINT)
        assert first.communicate(timeout=60) == ("", "")
    else:
        first.kill()
    wait_until(lambda: all(gone(worker) for worker in workers))
    assert start("second", 6, 1).communicate(timeout=60) == (SQUARES, "")
    assert {path.name for path in tmp_path.glob("second-*")} == {f"second-{x}" for x in (3, 4, 5)}


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_two_sweeps_share_a_store(start, tmp_path, wait_until):
    sweeps = [start("one", 0, 1), start("two", 0, 1)]
    wait_until(lambda: len(list(tmp_path.glob("*-0"))) == 2)
    (tmp_path / "go").touch()
    assert [sweep.communicate(timeout=60) for sweep in sweeps] == [(SQUARES, "")] * 2
    assert len(list(tmp_path.glob("store/squares/*"))) == 6


@pytest.mark.parametrize("axes", [{"a": range(10**15)}, {"a": range(999), "b": range(999)}])
def test_a_huge_grid_is_refused_before_it_is_built(axes):
    with pytest.raises(InputError, match="100000"):
        product(axes)


IN_A_POOL = """
import multiprocessing, os
from hdattention.jobs.runner import run_tasks
from hdattention.jobs.task import Code, Task

def sweep(workers):
    compute = lambda: [{"pid": os.getpid()}]
    tasks = [Task("pids", {"x": x}, compute, Code(str), seconds=100) for x in range(3)]
    return {o.rows[0]["pid"] for o in run_tasks(tasks, workers=workers)} == {os.getpid()}

if __name__ == "__main__":
    with multiprocessing.Pool(1) as pool:
        print(pool.map(sweep, [None, 2]))
"""


def test_inside_a_pool_tasks_run_one_after_another(tmp_path):
    (tmp_path / "pool.py").write_text(IN_A_POOL)
    done = subprocess.run([sys.executable, tmp_path / "pool.py"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[True, True]\n", "")
