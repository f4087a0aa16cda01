import pickle

import pytest
import torch
from torch import nn

from graphsym import SphericalEmbedding


@pytest.mark.parametrize("lookups", [3, 50])
def test_matches_a_normalised_plain_embedding(lookups):
    plain, sphere = nn.Embedding(10, 6), SphericalEmbedding(10, 6)
    sphere.load_state_dict(plain.state_dict())
    index, upstream = torch.randint(10, (lookups, 2)), torch.randn(lookups, 2, 6)
    expected, actual = nn.functional.normalize(plain(index), dim=-1), sphere(index)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(sphere.table()[index], expected)
    expected.backward(upstream)
    actual.backward(upstream)
    torch.testing.assert_close(sphere.weight.grad, plain.weight.grad)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("index", [[0, 2], [0, 1, 2, 3, 2]])
def test_padding_stays_zero_and_gets_no_gradient(dtype, index):
    sphere = SphericalEmbedding(4, 8, padding_idx=2).to(dtype)
    vectors = sphere(torch.tensor(index))
    (vectors.sum() + sphere.table().sum()).backward()
    assert vectors.dtype == dtype
    assert not vectors[-1].any()
    assert not sphere.weight.grad[2].any()
    assert sphere.weight.grad.isfinite().all()
    assert sphere.weight.grad[0].any()


def test_long_half_precision_rows_do_not_overflow():
    sphere = SphericalEmbedding.from_pretrained(torch.full((2, 16), 6e4, dtype=torch.float16))
    assert (sphere.table() == 0.25).all()


def test_sparse_gradients():
    sphere = SphericalEmbedding(3, 4, sparse=True)
    sphere(torch.tensor([0, 1, 1, 0])).sum().backward()
    assert sphere.weight.grad.is_sparse


def test_pickles():
    sphere = SphericalEmbedding(5, 3, padding_idx=0)
    assert pickle.loads(pickle.dumps(sphere))(torch.arange(5)).equal(sphere.table())
