import itertools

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
