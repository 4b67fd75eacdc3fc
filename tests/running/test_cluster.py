import json
import os
import signal
import socket
import subprocess
import sys
import time

import pytest

import hdattention as hd
from hdattention.experiments.running import cluster
from hdattention.experiments.running.runner import run_tasks

distributed = pytest.importorskip("distributed")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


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


def test_workers_with_other_code_are_refused(dask, square, tmp_path):
    with pytest.raises(hd.InputError, match="other code"):
        run_tasks([square(2, code=lambda: str(os.getpid()))], store=tmp_path, scheduler=dask[0])
    assert not list(tmp_path.glob("*/*.zip"))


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
    tasks = [square(x, lambda: time.sleep(0.2)) for x in range(100)]
    with pytest.raises(ConnectionError, match="was lost"):
        cluster.run_on_cluster(tasks, lambda *_: scheduler.kill(), address)


def test_an_unreachable_scheduler_is_named(square, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(hd.InputError, match=f"running Dask scheduler.*{address}"):
            run_tasks([square(2)], scheduler=address)
