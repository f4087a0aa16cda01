import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphsym import InputError, log_additive_energy
from graphsym.sphere import disjoint
from graphsym.sphere.energy import log_energy_parts

TAUS = [0.03, 0.05, 0.07, 0.071, 0.1, 0.2, 0.5]


def brute_force(table, tau):
    """The whole, shared and disjoint log energies, from the vectors of every quadruple."""
    z = table / table.norm(dim=1, keepdim=True)
    quadruples = [q for q in itertools.product(range(len(z)), repeat=4) if sorted(q[:2]) != sorted(q[2:])]
    shares = torch.tensor([bool(set(q[:2]) & set(q[2:])) for q in quadruples])
    a, b, c, d = z[torch.tensor(quadruples).T]
    exponents = -(a + b - c - d).square().sum(1) / (2 * tau**2)
    return [
        part.logsumexp(0) - math.log(len(part)) for part in (exponents, exponents[shares], exponents[~shares])
    ]


def assert_matches_brute_force(table, tau):
    table = table.double().requires_grad_()
    ours = [log_additive_energy(table, tau), *log_energy_parts(table, tau)]
    for actual, expected in zip(ours, brute_force(table, tau), strict=True):
        torch.testing.assert_close(actual, expected, rtol=1e-10, atol=1e-10)
        gradients = [torch.autograd.grad(value, table, retain_graph=True)[0] for value in (actual, expected)]
        torch.testing.assert_close(*gradients, rtol=1e-7, atol=1e-8)


def awkward_table(kind):
    table = torch.randn(8, 6)
    return {
        "wide": torch.randn(9, 300),
        "duplicates": table[[0, 0, 1, 1, 2, 3, 4, 5]],
        "collapsed": torch.ones(6, 4),
        "cluster and outlier": torch.cat([1 + 0.05 * table, -torch.ones(1, 6)]),
        "orthogonal": torch.eye(7),
        "cube": torch.tensor(list(itertools.product([-1.0, 1.0], repeat=3))),
        "opposite": torch.tensor([[1.0, 0.0], [-1.0, 0.0]]),
        "triangle": torch.tensor([[2.0, 0.0], [-1.0, 3**0.5], [-1.0, -(3**0.5)]]),
    }[kind]


@pytest.mark.parametrize("tau", TAUS)
@pytest.mark.parametrize(
    "kind",
    ["wide", "duplicates", "collapsed", "cluster and outlier", "orthogonal", "cube", "opposite", "triangle"],
)
def test_value_and_gradient_match_brute_force(kind, tau):
    assert_matches_brute_force(awkward_table(kind), tau)


@given(st.integers(2, 9), st.integers(1, 40), st.floats(0.02, 0.5), st.floats(0, 3), st.integers(0, 999))
def test_random_tables_match_brute_force(rows, width, tau, offset, seed):
    table = torch.randn(rows, width, generator=torch.Generator().manual_seed(seed))
    assert_matches_brute_force(table + offset, tau)


@pytest.mark.parametrize("tau", [0.03, 0.06, 0.2])
def test_many_blocks_match_brute_force(monkeypatch, tau):
    monkeypatch.setattr(disjoint, "_CPU_BLOCK", 40)
    assert_matches_brute_force(torch.randn(13, 20), tau)


def test_cube_corners_have_the_known_count_of_exact_collisions():
    corners = torch.tensor(list(itertools.product([-1.0, 1.0], repeat=6)), dtype=torch.float64)
    trivial = 2 * 64**2 - 64
    assert log_additive_energy(corners, 0.03).exp() * (64**4 - trivial) == pytest.approx(6**6 - trivial)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_narrow_types_and_autocast_lose_nothing_beyond_the_input(dtype):
    table = torch.randn(8, 32).to(dtype)
    with torch.autocast("cpu"):
        energy = log_additive_energy(table, 0.03)
    torch.testing.assert_close(energy, brute_force(table.double(), 0.03)[0].float())


def test_zero_rows_count_as_orthogonal_to_all_others():
    table = torch.block_diag(torch.randn(5, 4), torch.eye(2))
    padded = torch.cat([table[:5], torch.zeros(2, 6)])
    torch.testing.assert_close(log_additive_energy(padded, 0.2), brute_force(table, 0.2)[0])


@pytest.mark.parametrize(
    ("table", "tau", "cause"),
    [
        (torch.ones(1, 3), 0.2, "2 to 512 rows, not 1"),
        (torch.ones(513, 3), 0.2, "energy_summary"),
        (torch.ones(4), 0.2, "shape"),
        (torch.ones(4, 3).long(), 0.2, "floating-point"),
        (torch.nn.Embedding(4, 3), 0.2, "embedding.weight"),
        (torch.full((4, 3), torch.nan), 0.2, "NaN"),
        (torch.ones(4, 3), 0.0, "tau"),
        (torch.ones(4, 3), math.nan, "tau"),
    ],
)
def test_bad_input_is_named(table, tau, cause):
    with pytest.raises(InputError, match=cause):
        log_additive_energy(table, tau)


@pytest.mark.cuda
@pytest.mark.parametrize("tau", [0.03, 0.2])
def test_cuda_matches_brute_force(tau):
    table = torch.randn(9, 16, dtype=torch.float64)
    torch.testing.assert_close(log_additive_energy(table.cuda(), tau).cpu(), brute_force(table, tau)[0])
