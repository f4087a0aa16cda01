import itertools
import math

import pytest
import torch
from sklearn.neighbors import NearestNeighbors
from torch.nn.functional import normalize

from graphsym import InputError, log_additive_energy
from graphsym.sphere.energy import log_energy_parts
from graphsym.sphere.measurements import energy_summary, grid_energy, neighbour_overlap, sampled_log_energy


def test_a_small_table_is_summarised_exactly():
    table = torch.randn(600, 16, dtype=torch.float64)
    summary, parts = energy_summary(table, 0.3, rows=range(20)), log_energy_parts(table[:20], 0.3)
    assert summary.exact
    assert summary.log_energy == pytest.approx(log_additive_energy(table[:20], 0.3).item())
    for part, log in zip((summary.shared, summary.disjoint), parts, strict=True):
        assert part.low == part.distance == part.high == pytest.approx(-2 * 0.3**2 * log.item())


def test_the_interval_of_a_large_table_covers_independent_subsets():
    table = torch.randn(2000, 32)
    summary = energy_summary(table, subsets=12)
    others = [log_energy_parts(table[torch.randperm(2000)[:128]]).soft_distances(0.2) for _ in range(24)]
    assert not summary.exact
    for part, values in zip((summary.shared, summary.disjoint), torch.stack(others).T, strict=True):
        assert part.low < values.mean() < part.high
        assert part.high - part.distance == pytest.approx(2.2 * values.std().item() / math.sqrt(12), rel=0.6)


def test_the_seed_decides_the_subsets():
    table = torch.randn(600, 4)
    first, again, other = (energy_summary(table, seed=seed, subsets=2) for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize("rows", [2, 5, 30])
def test_the_sampled_estimate_converges_where_the_kernel_is_broad(rows):
    table = torch.randn(rows, 3)
    assert sampled_log_energy(table, 1.0) == pytest.approx(log_additive_energy(table, 1.0).item(), abs=0.02)


@pytest.mark.parametrize("tau", [0.05, 0.7])
def test_the_grid_estimate_counts_quadruples_in_one_cell(tau):
    table = torch.randn(8, 2, dtype=torch.float64)[[0, 0, 1, 2, 3, 4, 5, 6, 7]]
    cells = ((normalize(table)[:, None] + normalize(table)) / tau).floor().tolist()
    quadruples = itertools.product(range(9), repeat=4)
    expected = sum(
        cells[i][j] == cells[k][m] for i, j, k, m in quadruples if sorted((i, j)) != sorted((k, m))
    )
    assert grid_energy(table, tau) == expected > 0


def test_the_grid_estimate_does_not_merge_the_cells_of_a_fine_grid():
    assert grid_energy(torch.randn(40, 8), 1e-4) == 0


def test_neighbour_overlap_matches_scikit_learn():
    first = torch.randn(200, 8)
    second = torch.cat([first, torch.randn(200, 3)], 1)
    ours, theirs = (
        NearestNeighbors(n_neighbors=5, metric="cosine").fit(table).kneighbors()[1]
        for table in (first, second)
    )
    shares = [len(set(a) & set(b)) / 5 for a, b in zip(ours, theirs, strict=True)]
    assert neighbour_overlap(first, second, 5) == pytest.approx(sum(shares) / 200)
    assert neighbour_overlap(first, second, 5, rows=range(20)) == pytest.approx(sum(shares[:20]) / 20)


@pytest.mark.parametrize("measure", [energy_summary, sampled_log_energy, grid_energy])
def test_bad_input_is_named(measure):
    with pytest.raises(InputError, match="at least 2 rows"):
        measure(torch.randn(5, 3), rows=[1, 1])
    with pytest.raises(InputError, match="NaN"):
        measure(torch.full((5, 3), torch.nan))
    with pytest.raises(InputError, match="tau"):
        measure(torch.randn(5, 3), tau=0)


def test_overlap_needs_tables_of_the_same_rows():
    with pytest.raises(InputError, match="have 20 and 21"):
        neighbour_overlap(torch.randn(20, 3), torch.randn(21, 3))
    with pytest.raises(InputError, match="k must be"):
        neighbour_overlap(torch.randn(5, 3), torch.randn(5, 3))
