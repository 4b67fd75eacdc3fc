"""How many cores there are to use, and how many processes divide them."""

import multiprocessing
import os

from hdattention.support.errors import check_integer

MAX_WORKERS = 1024
WORKERS = "HDATTENTION_WORKERS"
SHARERS = "HDATTENTION_SHARERS"  # a folder in which a build keeps a file for each running chapter
THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
# What a job was given by Slurm, PBS, Grid Engine or LSF, which may not confine it to those cores.
_ALLOTTED = ("SLURM_CPUS_PER_TASK", "NCPUS", "NSLOTS", "LSB_DJOB_NUMPROC")


def cores() -> int:
    """HDATTENTION_WORKERS, or else every core that this process may use."""
    if text := os.environ.get(WORKERS, "").strip():
        return check_integer(WORKERS, int(text) if text.isdecimal() else text, 1, MAX_WORKERS)
    from joblib import cpu_count  # it knows of affinity masks and container quotas

    allotted = (os.environ.get(name, "").strip() for name in _ALLOTTED)
    return min([cpu_count(), *(int(text) for text in allotted if text.isdecimal() and int(text))])


def in_a_pool() -> bool:
    """Whether multiprocessing started this process: it has its core, and may have no children."""
    return multiprocessing.parent_process() is not None


def sharers() -> int:
    """The number of chapters that are running on this machine now; 1 outside a build."""
    folder = os.environ.get(SHARERS)
    return max(len(os.listdir(folder)), 1) if folder else 1
