"""What the audit measures in one table."""

from dataclasses import dataclass

import torch
from torch import Tensor

from graphsym.audit.sources import NamedTable
from graphsym.errors import InputError
from graphsym.sphere.collisions import MAX_SEARCH_ROWS, Collisions, nearest_collisions
from graphsym.sphere.collisions_search import squared_distances
from graphsym.sphere.measurements import EnergySummary, energy_summary
from graphsym.sphere.tables import distinct_rows, unit_rows

# Two unrelated pairs of similar rows have a ratio near 1.
FOUR_WAY_RATIO = 0.5
# A small random table's energy varies with the draw, so tables are drawn until they hold this many rows.
_RANDOM_ROWS, _MAX_RANDOM_TABLES = 512, 32
_RANDOM_QUERIES = 1024


@dataclass(frozen=True)
class Findings:
    """Row numbers index the whole table."""

    table: NamedTable
    zero_rows: int
    searched: Tensor  # the rows in which pairs and collisions were sought
    energy: EnergySummary
    random_energies: list[EnergySummary]
    nearest: Tensor  # from each searched row to its nearest
    random_nearest: Tensor
    pairs: Tensor
    pair_distances: Tensor
    collisions: Collisions
    margin: Collisions | None  # the nearest collision of any ratio, where that can be exact


def examine(table: NamedTable, rows: range | None = None, top: int = 10, seed: int = 0) -> Findings:
    """The energy of the rows in use, and the `top` nearest pairs and collisions among the first 16,384."""
    weights = table.weights
    chosen = _chosen_rows(table, rows)
    measured = chosen[weights.any(1)[chosen]]
    if len(measured) < 2:
        raise InputError(f"an audit needs at least 2 non-zero rows, but {table.title} has {len(measured)}")
    searched = measured[:MAX_SEARCH_ROWS]
    collisions = nearest_collisions(weights, top, rows=searched, max_ratio=FOUR_WAY_RATIO, seed=seed)
    nearest, pairs, pair_distances = _nearest_pairs(weights[searched], top)
    random_energies, random_nearest = _random_tables(len(searched), weights.shape[1], seed)
    return Findings(
        table=table,
        zero_rows=len(chosen) - len(measured),
        searched=searched,
        energy=energy_summary(weights, rows=measured, seed=seed),
        random_energies=random_energies,
        nearest=nearest,
        random_nearest=random_nearest,
        pairs=searched[pairs],
        pair_distances=pair_distances,
        collisions=collisions,
        margin=nearest_collisions(weights, 1, rows=searched) if collisions.exact else None,
    )


def _chosen_rows(table: NamedTable, rows: range | None) -> Tensor:
    count = len(table.weights)
    chosen = torch.arange(count) if table.in_use is None else distinct_rows(table.in_use, count)
    if rows is None:
        return chosen
    if rows.start >= count:
        raise InputError(f"--rows starts at {rows.start}, but {table.title} has {count} rows")
    return chosen[(chosen >= rows.start) & (chosen < min(rows.stop, count))]


def _nearest_pairs(weights: Tensor, top: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's distance to its nearest, and the closest of those pairs with their distances."""
    unit = unit_rows(weights.double())
    partner = squared_distances((unit - unit.mean(0)).float()).argmin(1)
    nearest = (unit - unit[partner]).norm(dim=1)
    pairs = torch.stack([torch.arange(len(unit)), partner], 1).sort().values.unique(dim=0)
    distances, order = (unit[pairs[:, 0]] - unit[pairs[:, 1]]).norm(dim=1).sort(stable=True)
    return nearest, pairs[order[:top]], distances[:top]


def _random_tables(rows: int, width: int, seed: int) -> tuple[list[EnergySummary], Tensor]:
    """The energies of Gaussian tables of this shape, and a sample of their nearest-row distances."""
    # Not `seed` itself, or a table made by torch.randn under that seed would be compared with itself.
    generator = torch.Generator().manual_seed(seed + 0x5EED)
    energies, nearest = [], []
    for _ in range(min(_MAX_RANDOM_TABLES, max(1, _RANDOM_ROWS // rows))):
        unit = unit_rows(torch.randn(rows, width, generator=generator))
        energies.append(energy_summary(unit, seed=seed))
        cosines = (unit[:_RANDOM_QUERIES] @ unit.T).topk(2).values[:, 1]
        nearest.append((2 - 2 * cosines).clamp(min=0).sqrt())
    return energies, torch.cat(nearest)
