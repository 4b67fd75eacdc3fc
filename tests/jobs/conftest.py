import os
import time

import numpy as np
import pytest

from hdattention.jobs.task import Code, Task


@pytest.fixture
def square():
    """Make a task that squares x. Its closures travel to workers by value."""

    def square(x, before=lambda: None, code=lambda: "code", own=list, **plan):
        def compute():
            start = time.time()
            before()
            row = {"square": x * x, "ramp": np.arange(x, dtype=np.float32), "absent": None}
            return [row | {"pid": os.getpid(), "start": start, "end": time.time()}]

        return Task("squares", {"x": x}, compute, Code(code, own), **plan)

    return square


@pytest.fixture
def wait_until():
    def wait_until(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait_until
