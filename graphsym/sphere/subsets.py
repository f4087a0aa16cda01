"""Choosing the rows on which the energy of a large table is computed exactly."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from graphsym.errors import check_integer
from graphsym.sphere.energy import MAX_EXACT_ROWS
from graphsym.sphere.tables import unit_rows


@dataclass(frozen=True)
class SubsetSampler:
    """Draws `size` distinct rows: random ones, and `mined` near neighbours of those from a random `pool`."""

    size: int
    mined: int = 0
    pool: int = 0

    def __post_init__(self) -> None:
        check_integer("subset", self.size, 4, MAX_EXACT_ROWS)
        check_integer("mined", self.mined, 0, self.size // 2)
        check_integer("pool", self.pool, self.size if self.mined else 0)

    @property
    def rows_read(self) -> int:
        """The most rows that a draw looks at, however large the table."""
        return self.pool if self.mined else self.size

    def draw(self, table: Tensor, rows: Tensor | None, rng: np.random.Generator) -> Tensor:
        """Indices into `table`, on its device, from `rows` (distinct, on the CPU) or from all."""
        count = len(table if rows is None else rows)
        if count <= self.size:
            index = torch.arange(count)
        else:
            index = torch.from_numpy(rng.choice(count, min(count, self.rows_read), replace=False))
        index = (index if rows is None else rows[index]).to(table.device, non_blocking=True)
        if len(index) <= self.size:
            return index
        random_rows = self.size - self.mined
        unit = unit_rows(table.detach().index_select(0, index).float())
        with torch.autocast(table.device.type, enabled=False):
            nearness = (unit[: self.mined] @ unit[random_rows:].T).amax(0)
        return torch.cat([index[:random_rows], index[random_rows:][nearness.topk(self.mined).indices]])
