import itertools
import os
import subprocess
import sys

import pytest

from graphsym.chemistry import featurise


@pytest.mark.parametrize("workers", [0, 1])
def test_a_stream_reads_only_a_little_ahead(workers, monkeypatch):
    monkeypatch.setattr(featurise, "CHUNK", 2)
    monkeypatch.setattr(featurise, "worker_count", lambda: workers)
    source = iter(range(10_000))
    stream = featurise.Featuriser().stream(source, lambda number: "C" * (1 + number % 5))
    sizes = [size for _, chunk in itertools.islice(stream, 20) for size in chunk.arrays.atom_counts]
    stream.close()
    assert sizes == [1, 2, 3, 4, 5] * 8
    assert next(source) < 100


@pytest.mark.skipif(os.name != "posix", reason="workers watch their parent only there")
def test_workers_end_when_their_parent_is_killed():
    program = (
        "import itertools, os; from graphsym.chemistry import featurise; featurise.CHUNK = 1\n"
        "featurise.worker_count = lambda: 1\n"
        "for _ in featurise.Featuriser().stream(itertools.repeat('C'), str): os.kill(os.getpid(), 9)"
    )
    # The output ends only once every process that inherited it has gone.
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60).returncode == -9
