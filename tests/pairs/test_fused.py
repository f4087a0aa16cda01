"""What only the CPU kernels can get wrong: blocks, tiles, threads and the width of registers."""

import os
import subprocess
import sys

import pytest
import torch

from graphsym import PairFeatures, TriangleBasis


def assert_equals_plain(pairs, values, edge_index, tolerance=1e-4):
    plain, pull_back = torch.func.vjp(lambda values: pairs.edges(values, edge_index), values)
    upstream, values = torch.randn_like(plain), values.clone().requires_grad_()
    fused = pairs.edges(values, edge_index)
    fused.backward(upstream)
    for actual, expected in ((fused, plain), (values.grad, pull_back(upstream)[0])):
        assert (actual - expected).abs().max() <= tolerance * expected.abs().max()


@pytest.mark.parametrize("include_constant", [False, True])
@pytest.mark.parametrize("degree", [1, 3, 4, 5, 6, 8])
def test_whole_and_partial_blocks_and_tiles(degree, include_constant):
    pairs = PairFeatures(degree, include_constant=include_constant).fit(*torch.randn(2, 3000, 3))
    for edges in (1, 31, 32, 63, 64, 65, 200):
        assert_equals_plain(pairs, torch.randn(40, 3), torch.randint(40, (2, edges)))


@pytest.mark.parametrize("squash", ["quantile", "sigmoid"])
def test_the_number_of_threads_changes_no_bit(squash, monkeypatch):
    values, edge_index = torch.randn(9001, 3), torch.randint(9001, (2, 30_001))
    upstream = torch.randn(30_001, 24)

    def results(threads):
        monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
        pairs, leaf = PairFeatures(squash=squash).fit(*values[edge_index]), values.clone().requires_grad_()
        features = pairs.edges(leaf, edge_index)
        return pairs.gram, features, torch.autograd.grad(features, leaf, upstream)[0]

    assert all(map(torch.equal, results(1), results(5)))


def test_a_nan_in_the_upstream_gradient_reaches_only_its_own_pair():
    a, b = torch.randn(2, 200, 2)
    features = PairFeatures(3).fit(a, b)(a.requires_grad_(), b)
    upstream = torch.ones_like(features)
    upstream[20, 0] = torch.nan
    features.backward(upstream)
    assert a.grad.isnan().nonzero().tolist() == [[20, 0]]


@pytest.mark.parametrize("knots", [2, 16, 17, 18, 257, 258, 700])
def test_the_search_finds_the_segment_at_and_beside_every_knot(knots):
    """In float32, many of these knots round up to a value that lies in the next segment."""
    table = torch.stack([1 + 1e-3 * torch.rand(knots).double(), torch.rand(knots).double()]).sort().values
    pairs = PairFeatures().fit(*torch.randn(2, 100))
    pairs.load_state_dict(pairs.state_dict() | {"squash_table": table[None]})
    for at in (table[0], table[0].float()):
        values = torch.cat([at, at.nextafter(at + 1), at.nextafter(at - 1)])
        assert_equals_plain(pairs, values, torch.arange(len(values)).expand(2, -1))


@pytest.mark.parametrize("measure", ["data", "weighted"])
def test_the_gram_matrix_of_a_long_pilot(measure):
    x, y = torch.rand(2, 70_001, 2, dtype=torch.float64) / 2
    pairs = PairFeatures(5, measure, "none", gamma=1).fit(x, y)
    weight, p = (1 - x - y) ** (measure == "weighted"), TriangleBasis(5, gamma=1)(x, y)
    expected = torch.einsum("nc,ncj,nck->cjk", weight / weight.sum(0), p, p)
    torch.testing.assert_close(pairs.gram, expected, atol=1e-11, rtol=1e-11)


def test_a_processor_with_narrow_registers_and_no_fused_multiply_add(tmp_path):
    program = f"""
import runpy, torch
from graphsym import PairFeatures
from graphsym.pairs.cpu.lanes import BLOCK
values, edge_index = torch.randn(50, 2), torch.randint(50, (2, 301))
pairs = PairFeatures(6).fit(*torch.randn(2, 500, 2))
runpy.run_path({__file__!r})["assert_equals_plain"](pairs, values, edge_index)
print(BLOCK, torch.equal(pairs.edges(values, edge_index), pairs.edges(values, edge_index.flip(0, 1)).flip(0)))
"""
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", program], env=generic, capture_output=True, text=True)
    assert result.stdout == "32 True\n", result.stderr
