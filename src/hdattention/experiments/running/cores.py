"""How many cores there are to use, and how many processes divide them."""

import os

from hdattention.support.errors import check_integer

MAX_WORKERS = 1024
WORKERS = "HDATTENTION_WORKERS"
SHARERS = "HDATTENTION_SHARERS"  # a folder in which a build keeps a file for each running chapter


def cores() -> int:
    """HDATTENTION_WORKERS, or else every core that this process may use."""
    if text := os.environ.get(WORKERS, "").strip():
        return check_integer(WORKERS, int(text) if text.isdecimal() else text, 1, MAX_WORKERS)
    from joblib import cpu_count  # it knows of affinity masks and container quotas

    return cpu_count()


def sharers() -> int:
    """The number of chapters that are running on this machine now; 1 outside a build."""
    folder = os.environ.get(SHARERS)
    return max(len(os.listdir(folder)), 1) if folder else 1
