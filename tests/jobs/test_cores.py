import pytest

from hdattention import InputError
from hdattention.jobs import cores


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
