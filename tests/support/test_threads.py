"""The caller's threads are left as they were found."""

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
    one_thread().close()
    torch.set_num_threads(2)
    try:
        before = state()
        with callers(), one_thread(), one_torch_thread():
            assert torch.get_num_threads() == 1
        assert state() == before
    finally:
        torch.set_num_threads(original)
