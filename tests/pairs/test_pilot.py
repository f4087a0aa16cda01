import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphsym import InputError
from graphsym.pairs.pilot import draw_pilot


@given(st.integers(7, 5000))
def test_the_draw_is_bounded_and_ignores_how_the_stream_is_cut(chunk):
    a = torch.arange(3000.0)
    streamed = draw_pilot(((part, -part) for part in a.split(chunk)), 200, seed=0)
    assert streamed.shape == (2, 200, 1)
    assert torch.equal(streamed[0], -streamed[1])
    assert torch.equal(streamed, draw_pilot([(a, -a)], 200, seed=0))


def test_the_draw_is_uniform_and_seeded():
    a = torch.arange(100_000.0)
    first, second = (draw_pilot([(a, a)], 5000, seed)[0] for seed in (0, 1))
    assert not torch.equal(first, second)
    assert (first.histc(5, 0, 100_000) - 1000).abs().max() < 100


def test_a_changing_column_count_is_refused():
    with pytest.raises(InputError, match="from 2 to 3 columns"):
        draw_pilot([(torch.ones(1, 2),) * 2, (torch.ones(1, 3),) * 2], 10, 0)


@given(size=st.integers(1, 1200), seed=st.integers(0, 99))
def test_the_smallest_keys_win_even_if_the_stream_reuses_its_tensor(size, seed):
    a, buffer = torch.randn(1000, 2), torch.empty(50, 2)
    winners = np.sort(np.random.default_rng(seed).random(1000).argsort()[:size])
    pilot = draw_pilot(((buffer.copy_(part), buffer) for part in a.split(50)), size, seed)
    assert torch.equal(pilot, a[winners].expand(2, -1, -1))
