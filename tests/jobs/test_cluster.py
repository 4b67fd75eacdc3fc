import json
import os
import signal
import socket
import subprocess
import sys
import time
import warnings

import pytest

import hdattention as hd
from hdattention.api.rows import code_for
from hdattention.jobs import cluster
from hdattention.jobs.runner import run_tasks
from hdattention.jobs.task import Task

distributed = pytest.importorskip("distributed")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
QUIET = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """A scheduler and two worker processes in their own folder: (address, processes, folder)."""
    folder = tmp_path_factory.mktemp("cluster")
    processes = []

    def start(role, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *LOOPBACK, *options]
        command += ["--scheduler-file", "scheduler.json"]
        processes.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0")
        for _ in range(2):
            start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", ".")
        for _ in range(1200):
            time.sleep(0.1)
            if (file := folder / "scheduler.json").exists() and file.read_text().endswith("}"):
                break
        address = json.loads(file.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes, folder
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_same_table_and_the_client_keeps_the_store(dask, tmp_path, monkeypatch):
    address, _, folder = dask
    monkeypatch.chdir(tmp_path)
    problem = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.05, noise=0.5)
    here = hd.sweep(problem, d=12, seeds=2)
    there = hd.sweep(problem, d=12, seeds=2, store="store", scheduler=address)
    assert there.test_error.tolist() == here.test_error.tolist()
    assert len(list(tmp_path.glob("store/runs/*.zip"))) == 2
    assert not (folder / "store").exists()


def test_a_scripts_own_loss_has_the_same_hash_on_a_worker(dask):
    script = """
import torch
class Scaled(torch.nn.Module):
    def forward(self, a, b):
        return (weights * (a - b).softmax(-1)).square().sum((-2, -1))
weights = torch.linspace(1, 2, 2)
"""
    names = {"__name__": "__main__"}
    exec(script, names)
    problem = hd.Problem(hd.MarchenkoPastur(0.5), 0.5, 0.05, loss=hd.Loss(names["Scaled"]()))
    task = Task("pids", {}, lambda: [{"pid": os.getpid()}], code_for("training", [problem]))
    (outcome,) = run_tasks([task], scheduler=dask[0])
    assert outcome.rows[0]["pid"] in {process.pid for process in dask[1]}


def test_workers_with_other_code_are_refused(dask, square, tmp_path):
    with pytest.raises(hd.InputError, match="other code"):
        run_tasks([square(2, code=lambda: str(os.getpid()))], store=tmp_path, scheduler=dask[0])
    assert not list(tmp_path.glob("*/*.zip"))


def test_a_function_that_differs_on_the_workers_is_computed_by_the_client(dask, square):
    tasks = [square(1, own=lambda: [str(os.getpid())]), square(2, own=lambda: [None]), square(3)]
    with pytest.warns(RuntimeWarning, match="2 task.* not on the cluster"):
        outcomes = run_tasks(tasks, scheduler=dask[0])
    assert [outcome.rows[0]["pid"] == os.getpid() for outcome in outcomes] == [True, True, False]


def test_a_scheduler_without_the_package_is_told_so(dask, square, monkeypatch):
    monkeypatch.setattr(cluster, "_PACKAGE", "absent_there")
    with pytest.raises(hd.InputError, match=r"needs absent_there.*install"):
        run_tasks([square(2)], scheduler=dask[0])


def test_another_version_of_a_library_gives_no_warning(dask, square, monkeypatch):
    versions = distributed.versions.get_versions()
    versions["packages"]["tornado"] = "0.1"
    monkeypatch.setattr(distributed.versions, "get_versions", lambda *_, **__: versions)
    with pytest.warns(distributed.versions.VersionMismatchWarning):
        distributed.Client(dask[0], set_as_default=False).close()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert run_tasks([square(2)], scheduler=dask[0])[0].rows[0]["square"] == 4
    assert not caught


def test_a_task_that_kills_its_worker_fails_alone(square, tmp_path):
    def die_once_the_other_runs():
        while not (tmp_path / "running").exists():
            time.sleep(0.02)
        os._exit(1)

    def wait_the_first_time():
        if not (tmp_path / "running").exists():
            (tmp_path / "running").touch()
            time.sleep(120)

    tasks = [square(1, die_once_the_other_runs), square(2, wait_the_first_time)]
    shape = {"n_workers": 1, "threads_per_worker": 2, "local_directory": str(tmp_path)}
    with distributed.LocalCluster(**shape, **QUIET) as restarting:
        restarting.scheduler.allowed_failures = 0
        killer, healthy = run_tasks(tasks, scheduler=restarting.scheduler_address)
    assert "died" in killer.error
    assert healthy.rows[0]["square"] == 4


def test_a_cluster_without_workers_is_an_error_and_not_a_hang(square, monkeypatch):
    monkeypatch.setattr(cluster, "NO_WORKER_SECONDS", 0.1)
    with (
        distributed.LocalCluster(n_workers=0, **QUIET) as empty,
        pytest.raises(ConnectionError, match="has had no worker"),
    ):
        run_tasks([square(2)], scheduler=empty.scheduler_address)


def test_a_worker_killed_midway_loses_nothing(dask, square, tmp_path, monkeypatch):
    address, (_, *workers), _ = dask
    monkeypatch.setenv("HDATTENTION_SCHEDULER", address)

    def die_once():
        if not os.path.exists("died"):
            open("died", "w").close()
            os.kill(os.getpid(), signal.SIGKILL)

    tasks = [square(x, die_once if x == 4 else lambda: time.sleep(0.05)) for x in range(10)]
    rows = [outcome.rows[0] for outcome in run_tasks(tasks, store=tmp_path)]
    assert [row["square"] for row in rows] == [x * x for x in range(10)]
    assert {row["pid"] for row in rows} <= {worker.pid for worker in workers}
    assert {worker.poll() for worker in workers} == {None, -signal.SIGKILL}
    assert len(list(tmp_path.glob("*/*.zip"))) == 10


def test_a_scheduler_lost_midway_is_an_error_and_not_a_hang(dask, square):
    """This ends the cluster, so it is the last test that uses it."""
    address, (scheduler, *_), _ = dask
    pid = scheduler.pid
    tasks = [square(0, lambda: os.kill(pid, signal.SIGKILL))]
    tasks += [square(x, lambda: time.sleep(0.2)) for x in range(1, 20)]
    with pytest.raises(ConnectionError, match="was lost"):
        run_tasks(tasks, scheduler=address)


def test_an_unreachable_scheduler_is_named(square, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(hd.InputError, match=f"running Dask scheduler.*{address}"):
            run_tasks([square(2)], scheduler=address)
