import pytest

from hdattention import InputError
from hdattention.jobs import cores, local
from hdattention.jobs.runner import run_tasks
from hdattention.jobs.task import Task, execute


@pytest.fixture
def pools(monkeypatch):
    """The tasks, workers and memory of each pool that would be started."""
    started = []

    def record(tasks, finish, workers, memory):
        started.append((len(tasks), workers, memory))
        for task in tasks:
            finish(task, execute(task))

    monkeypatch.setattr(local, "run_on_workers", record)
    return started


def long_tasks(compute=list):
    return [Task("runs", {"i": i}, compute, str, seconds=100) for i in range(5)]


@pytest.mark.parametrize(
    ("workers", "chapters", "expected"),
    [(1, 0, []), (6, 0, [(5, 6, 12)]), (6, 3, [(5, 2, 4)]), (2, 2, [])],
)
def test_chapters_divide_cores_and_memory(
    pools, monkeypatch, tmp_path, workers, chapters, expected
):
    monkeypatch.setenv(cores.WORKERS, str(workers))
    monkeypatch.setenv(cores.SHARERS, str(tmp_path))
    for i in range(chapters):
        (tmp_path / str(i)).touch()
    run_tasks(long_tasks(), memory=12)
    assert pools == expected


def test_a_sweep_takes_the_core_of_a_chapter_that_ends(pools, monkeypatch, tmp_path):
    monkeypatch.setenv(cores.WORKERS, "2")
    monkeypatch.setenv(cores.SHARERS, str(tmp_path))
    for name in ("this", "other"):
        (tmp_path / name).touch()
    run_tasks(long_tasks(lambda: (tmp_path / "other").unlink(missing_ok=True) or []), memory=12)
    assert pools == [(4, 2, 12)]


@pytest.mark.parametrize("text", ["0", "two", "1.5"])
def test_a_bad_number_of_workers_names_the_variable(monkeypatch, text):
    monkeypatch.setenv(cores.WORKERS, text)
    with pytest.raises(InputError, match="HDATTENTION_WORKERS must be a whole number"):
        cores.cores()


@pytest.mark.parametrize(("allotted", "expected"), [("1", 1), ("3", 3), ("99", 8), ("2(x4)", 8)])
def test_a_batch_job_keeps_to_its_cores(monkeypatch, allotted, expected):
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    for name in (cores.WORKERS, *cores._ALLOTTED):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", allotted)
    assert cores.cores() == expected
