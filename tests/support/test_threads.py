"""The caller's threads are left as they were found."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from hdattention.support.threads import one_thread, one_torch_thread


def state():
    with ThreadPoolExecutor(1) as pool:
        in_a_new_thread = pool.submit(torch.get_num_threads).result()
    return in_a_new_thread, torch.__config__.parallel_info(), threadpool_info()


@pytest.mark.parametrize("callers", [nullcontext, lambda: threadpool_limits(1)])
def test_nested_limits_restore_torch_everywhere(callers):
    original = torch.get_num_threads()
    with one_thread():
        pass  # this loads every library that it limits
    torch.set_num_threads(2)
    try:
        before = state()
        with callers(), one_thread(), one_torch_thread():
            assert torch.get_num_threads() == 1
        assert state() == before
    finally:
        torch.set_num_threads(original)


@pytest.mark.parametrize("limit", [one_thread, one_torch_thread])
def test_limits_that_overlap_in_new_threads_restore_torch_in_each(limit):
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def hold(entered, until):
        with limit():
            entered.set()
            assert until.wait(60)
            inside = torch.get_num_threads()
        return inside, torch.get_num_threads()

    original = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with ThreadPoolExecutor(2) as pool:
            first = pool.submit(hold, first_in, second_in)
            assert first_in.wait(60)
            second = pool.submit(hold, second_in, first_out)
            assert first.result() == (1, 2)
            first_out.set()
            assert second.result() == (1, 2)
        assert state()[0] == 2
    finally:
        torch.set_num_threads(original)
