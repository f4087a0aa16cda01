import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import torch

from graphsym.threads import sliced, team


@sliced
@numba.njit
def _count(start, stop, visits, starts):
    visits[start:stop] += 1
    starts[start:stop] = start
    return stop


@numba.njit(nogil=True)
def count(threads, grain, visits, starts):
    return _count(threads, len(visits), grain, (visits, starts))


@sliced
@numba.njit
def _allocate(start, stop, size):
    return np.ones(size * start).argmax() if start else 0


@numba.njit
def allocate(threads, size):
    return _allocate(threads, 2, 1, (size,))


@pytest.fixture(autouse=True)
def _three_threads(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)


def sliced_up(size):
    visits, starts = np.zeros((2, size), int)
    return count(team(), 10, visits, starts), visits.tolist(), len(set(starts))


@pytest.mark.skipif(sys.platform != "linux", reason="torch's threads may be out of reach")
@pytest.mark.parametrize(("size", "slices"), [(0, 0), (1, 1), (19, 1), (20, 2), (1001, 3)])
def test_slices_cover_the_range_once_and_give_the_largest_status(size, slices):
    assert sliced_up(size) == (size, [1] * size, slices)


def test_several_python_threads_may_launch_at_once():
    sizes = range(1000, 1040)
    with ThreadPoolExecutor(4) as pool:
        assert [result[:2] for result in pool.map(sliced_up, sizes)] == [(n, [1] * n) for n in sizes]


@pytest.mark.skipif(sys.platform != "linux", reason="torch's threads may be out of reach")
def test_a_failure_in_one_slice_is_raised():
    assert allocate(team(), 5) == 0
    with pytest.raises(MemoryError):
        allocate(team(), 1 << 55)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("parent", ["", "evaluate()"], ids=["imported in the child", "used in the parent"])
def test_a_forked_process_does_not_wait_for_its_parents_threads(parent):
    program = f"""
import os, signal, torch
torch.set_num_threads(2)
x, index = torch.randn(10_000), torch.randint(10_000, (2, 100_000))
torch.ones(1_000_000).exp()  # starts the threads

def evaluate():
    from graphsym import PairFeatures
    return PairFeatures(squash="sigmoid").assume_standard(1).edges(x, index).shape

{parent}
if os.fork():
    os.wait()
else:
    signal.alarm(100)
    print(*evaluate(), flush=True)
    os._exit(0)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "100000 8\n", result.stderr
