import itertools
import math
import os

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from torch.nn import functional as F

from graphsym import InputError, nearest_collisions


def brute_force(table, max_ratio=math.inf):
    """The sorted distances of all quadruples, straight from the definition."""
    z = F.normalize(table.double(), dim=1).numpy()
    sets = np.array(list(itertools.combinations(range(len(z)), 4)))
    a, b, c, d = z[np.concatenate([sets, sets[:, [0, 2, 1, 3]], sets[:, [0, 3, 1, 2]]]).T]
    distances = np.linalg.norm(a + b - c - d, axis=1)
    spread = np.minimum(((a - c) ** 2 + (b - d) ** 2).sum(1), ((a - d) ** 2 + (b - c) ** 2).sum(1))
    return np.sort(distances[distances / np.sqrt(spread) <= max_ratio])


def as_sets(indices):
    return {frozenset([frozenset(row[:2]), frozenset(row[2:])]) for row in indices.tolist()}


def planted(rows, width, count, distance):
    """A random table in which `count` quadruples collide at `distance`."""
    table = F.normalize(torch.randn(rows, width, dtype=torch.float64), dim=1)
    quadruples = torch.randperm(rows)[: 4 * count].view(count, 4)
    for a, b, c, d in quadruples:
        middle = (table[a] + table[b] + distance * F.normalize(table[c], dim=0)) / 2
        across = F.normalize(table[d] - middle * (table[d] @ middle) / (middle @ middle), dim=0)
        across *= (1 - middle @ middle).sqrt()
        table[c], table[d] = middle + across, middle - across
    return table.float(), quadruples


@given(
    rows=st.integers(4, 22),
    width=st.sampled_from([2, 3, 8, 64]),
    k=st.sampled_from([1, 7, 2000]),
    max_ratio=st.sampled_from([math.inf, 0.9, 0.5]),
    shift=st.sampled_from([0, 5]),
    seed=st.integers(0, 999),
)
def test_small_tables_match_brute_force(rows, width, k, max_ratio, shift, seed):
    generator = torch.Generator().manual_seed(seed)
    table = torch.randn(rows, width, generator=generator, dtype=torch.float64) + shift
    result = nearest_collisions(table, k, max_ratio=max_ratio)
    indices, distances = result
    assert result.exact
    np.testing.assert_allclose(distances, brute_force(table, max_ratio)[:k], atol=1e-7)
    assert len(as_sets(indices)) == len(indices)
    assert all(len(set(row)) == 4 for row in indices.tolist())
    a, b, c, d = F.normalize(table, dim=1)[indices.T]
    torch.testing.assert_close(distances, (a + b - c - d).norm(dim=1))
    straight, crossed = (torch.cat(pair, 1).norm(dim=1) for pair in ([a - c, b - d], [a - d, b - c]))
    assert (straight <= crossed + 1e-12).all()
    torch.testing.assert_close(result.ratios, distances / straight)


def test_exact_search_matches_a_tree_over_pair_sums():
    table = F.normalize(torch.randn(200, 5, dtype=torch.float64), dim=1)
    indices, distances = nearest_collisions(table, 50)
    pairs = torch.combinations(torch.arange(200))
    close = cKDTree(table[pairs].sum(1)).query_pairs(float(distances[-1]) + 1e-9, output_type="ndarray")
    quadruples = [row for row in pairs[close].view(-1, 4).tolist() if len(set(row)) == 4]
    assert as_sets(indices) == as_sets(torch.tensor(quadruples))


@pytest.mark.parametrize(("rows", "exact"), [(512, True), (700, False)])
def test_planted_collisions_are_found(rows, exact):
    table, quadruples = planted(rows, 128, 40, 0.05)
    state = torch.get_rng_state()
    result = nearest_collisions(table, 40)
    assert result.exact is exact
    assert as_sets(result.indices) == as_sets(quadruples)
    torch.testing.assert_close(result.distances, torch.full((40,), 0.05))
    assert torch.get_rng_state().equal(state)


def test_hashing_alone_finds_planted_collisions(monkeypatch):
    monkeypatch.setattr("graphsym.sphere.collisions_search._scan_offsets", lambda *arguments: None)
    table, quadruples = planted(700, 32, 100, 0.05)
    assert as_sets(nearest_collisions(table, 100).indices) == as_sets(quadruples)


@pytest.mark.skipif(not os.environ.get("GRAPHSYM_SLOW"), reason="set GRAPHSYM_SLOW=1; needs 15 s and 1.5 GB")
def test_nine_in_ten_planted_collisions_are_found_among_ten_thousand_rows():
    table, quadruples = planted(10_000, 128, 500, 0.05)
    found = len(as_sets(nearest_collisions(table, 500).indices) & as_sets(quadruples))
    print(f"found {found} of 500")
    assert found >= 450


def test_search_finds_a_loose_analogy_behind_many_duplicates():
    table = torch.randn(700, 256)
    table[:60] = table[0] + 1e-3 * torch.randn(60, 256)
    plural = 0.6 * torch.randn(256)
    table[[101, 201]] = table[[100, 200]] + plural + 0.2 * torch.randn(2, 256)
    assert nearest_collisions(table, 5).indices.max() < 60
    indices, _ = nearest_collisions(table, 5, max_ratio=0.5)
    assert as_sets(indices) == as_sets(torch.tensor([[100, 201, 101, 200]]))


def test_the_square_has_one_exact_collision():
    result = nearest_collisions(torch.tensor([[1.0, 0], [0, 2], [-3, 0], [0, -4]]), 10)
    assert as_sets(result[0][:1]) == as_sets(torch.tensor([[0, 2, 1, 3]]))
    assert result[1].tolist() == pytest.approx([0, 8**0.5, 8**0.5])


@pytest.mark.parametrize("rows", [512, 600])
def test_a_table_of_copies_has_only_trivial_collisions(rows):
    table = torch.randn(16).repeat(rows, 1)
    result = nearest_collisions(table, 5)
    assert result.distances.tolist() == [0] * 5
    assert result.ratios.tolist() == [1] * 5
    assert len(nearest_collisions(table, 5, max_ratio=0.5).indices) == 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_rows_restrict_the_search_and_zero_rows_are_left_out(dtype):
    table = torch.nn.Parameter(torch.randn(20_000, 8).to(dtype))
    table.data[0] = 0
    rows = [19_999, 0, 7, 7, 300, 4, 12_000, 55]
    indices, distances = nearest_collisions(table, 100, rows=rows)
    assert set(indices.flatten().tolist()) == set(rows) - {0}
    np.testing.assert_allclose(distances, brute_force(table.detach()[sorted(set(rows) - {0})]), rtol=1e-6)


@pytest.mark.parametrize("rows", [0, 3])
def test_under_four_rows_there_are_no_collisions(rows):
    indices, distances = nearest_collisions(torch.randn(rows, 5), 3)
    assert (indices.shape, distances.shape) == ((0, 4), (0,))


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (torch.ones(1, 8).expand(250_000, 8), {}, "at most 16,384 rows.*rows="),
        (torch.full((5, 3), math.nan), {}, "NaN"),
        (torch.ones(5), {}, "shape"),
        (torch.ones(5, 3), {"k": 0}, "k must"),
        (torch.ones(5, 3), {"max_ratio": math.nan}, "max_ratio"),
        (torch.ones(5, 3), {"rows": [5]}, "rows 0 to 4"),
    ],
)
def test_bad_input_is_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        nearest_collisions(table, **options)
