import pytest
import torch

from graphsym import InputError
from graphsym.models.pair_sum import pair_sum


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.1)])
def test_kernel_and_plain_path_equal_a_dense_sum(dtype, tolerance):
    values, gates, pairs = torch.randn(7, 19), torch.randn(12, 19), torch.randint(7, (2, 12))
    dense = torch.zeros(7, 7, 19).index_put(tuple(pairs), gates, accumulate=True)
    expected = ((dense + dense.transpose(0, 1)) * values).sum(1)
    actual = pair_sum(values.to(dtype), gates.to(dtype), pairs)
    torch.testing.assert_close(actual.float(), expected, atol=tolerance, rtol=tolerance)


def test_first_and_second_derivatives():
    inputs = (
        *(torch.randn(rows, 2, dtype=torch.float64, requires_grad=True) for rows in (4, 5)),
        torch.randint(4, (2, 5)),
    )
    assert torch.autograd.gradcheck(pair_sum, inputs)
    assert torch.autograd.gradgradcheck(pair_sum, inputs, check_batched_grad=True)


@pytest.mark.parametrize("bad", [-1, 3])
def test_the_kernel_stays_in_bounds(bad):
    with pytest.raises(InputError, match="out of range"):
        pair_sum(torch.ones(3, 2), torch.ones(1, 2), torch.tensor([[0], [bad]]))
