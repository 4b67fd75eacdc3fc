"""How many cores there are to use."""

import multiprocessing
import os

from hdattention.support.errors import check_integer

MAX_WORKERS = 1024
WORKERS = "HDATTENTION_WORKERS"
# The settings that give a new process its number of threads.
THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
# What a job was given by Slurm, PBS, Grid Engine or LSF, which may not confine it to those cores.
_ALLOTTED = ("SLURM_CPUS_PER_TASK", "NCPUS", "NSLOTS", "LSB_DJOB_NUMPROC")


def cores() -> int:
    """HDATTENTION_WORKERS, or else every core that this process may use."""
    setting = os.environ.get(WORKERS, "").strip()
    if setting:
        number = int(setting) if setting.isdecimal() else setting
        return check_integer(WORKERS, number, 1, MAX_WORKERS)
    from joblib import cpu_count  # it knows of affinity masks and container quotas

    limits = [cpu_count()]
    for name in _ALLOTTED:
        allotted = os.environ.get(name, "").strip()
        if allotted.isdecimal() and int(allotted) > 0:
            limits.append(int(allotted))
    return min(limits)


def in_a_pool() -> bool:
    """Whether multiprocessing started this process: it has its core, and may have no children."""
    return multiprocessing.parent_process() is not None
