import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphsym import InputError
from graphsym.chemistry.geometry import MAX_ATOMS, neighbour_pairs


@given(st.lists(st.integers(0, 12), min_size=1, max_size=5), st.floats(0.1, 4))
def test_neighbours_equal_a_dense_search(sizes, cutoff):
    batch = torch.repeat_interleave(torch.tensor(sizes))
    pos = torch.randn(len(batch), 3, dtype=torch.float64)
    close = (torch.cdist(pos, pos) < cutoff) & (batch[:, None] == batch)
    assert torch.equal(neighbour_pairs(pos, batch, cutoff), close.triu(1).nonzero().T)


def test_a_huge_structure_is_refused():
    with pytest.raises(InputError, match=f"at most {MAX_ATOMS} atoms"):
        neighbour_pairs(torch.zeros(10**6, 3), torch.zeros(10**6, dtype=torch.long), 5)
