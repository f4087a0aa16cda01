"""What a competent user would write without graphsym."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GINEConv, global_mean_pool
from torch_geometric.transforms import BaseTransform

from graphsym.benchmarks.pair_inputs import monomials

_OGB_ATOM_CODES = (119, 5, 12, 12, 10, 6, 6, 2, 2)
_OGB_BOND_CODES = (5, 6, 2)


class WhitenedMonomials:
    """Monomials and a matrix product in plain torch. Its sigmoid is cheaper than graphsym's quantile map."""

    def __init__(self, a: Tensor, b: Tensor, degree: int) -> None:
        self.degree = degree
        self.std, self.mean = torch.std_mean(torch.cat([a, b]), dim=0, correction=0)
        terms = self._monomials(self._squash(a).double(), self._squash(b).double())
        gram, identity = terms @ terms.mT / len(a), torch.eye(terms.shape[1]).double()
        factor = torch.linalg.cholesky(gram + 1e-13 * identity)
        self.weights = (
            torch.linalg.solve_triangular(factor, identity, upper=False)[:, 1:].mT.to(a.dtype).contiguous()
        )

    def edges(self, values: Tensor, edge_index: Tensor) -> Tensor:
        u = self._squash(values)
        ends = edge_index.unsqueeze(1).expand(2, u.shape[0], -1)
        terms = self._monomials(u.gather(1, ends[0]), u.gather(1, ends[1]))
        return (terms.mT @ self.weights).transpose(0, 1).flatten(1)

    def _squash(self, values: Tensor) -> Tensor:
        return torch.sigmoid((values - self.mean) / self.std).T.contiguous()

    def _monomials(self, u: Tensor, v: Tensor) -> Tensor:
        m, r = u + v, u * v
        s, q = m - r, r * (1 - m / 2 + r / 4)
        return torch.stack(monomials(s, q, self.degree), dim=1)


class AddMonomials(BaseTransform):
    def __init__(self, train: Iterable[Data], degree: int = 4, pilot: int = 500_000) -> None:
        ends = torch.cat([data.atom_scalars[data.edge_index] for data in train], dim=1)
        a, b = ends[:, torch.randperm(ends.shape[1])[:pilot]]
        self.features = WhitenedMonomials(a, b, degree)

    def forward(self, data: Data) -> Data:
        data.edge_pair = self.features.edges(data.atom_scalars, data.edge_index)
        return data


def cdist_energy(table: Tensor, tau: float) -> Tensor:
    """`log_additive_energy` from the distances between the sums of unordered pairs."""
    unit, n = F.normalize(table, dim=1), len(table)
    i, j = torch.triu_indices(n, n, device=table.device)
    sums, log_orders = unit[i] + unit[j], (1 + (i != j)).to(table.dtype).log()
    exponents = torch.cdist(sums, sums).square() / (-2 * tau**2) + log_orders + log_orders.unsqueeze(1)
    return (
        exponents.fill_diagonal_(-torch.inf).logsumexp((0, 1)) - table.new_tensor(n**4 - 2 * n**2 + n).log()
    )


class GIN(nn.Module):
    """OGB's baseline for molecules, with its dropout of 0.5, from PyG's layers."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.atoms = _SummedEmbeddings(_OGB_ATOM_CODES, width)
        self.bonds = nn.ModuleList(_SummedEmbeddings(_OGB_BOND_CODES, width) for _ in range(depth))
        self.convs = nn.ModuleList(GINEConv(self._mlp(width), train_eps=True) for _ in range(depth))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in range(depth))
        self.head = nn.Linear(width, 1)

    def forward(self, batch: Batch) -> Tensor:
        h = self.atoms(batch.x)
        for bonds, conv, norm in zip(self.bonds, self.convs, self.norms, strict=True):
            h = norm(conv(h, batch.edge_index, bonds(batch.edge_attr)))
            h = F.dropout(h if norm is self.norms[-1] else h.relu(), 0.5, self.training)
        return self.head(global_mean_pool(h, batch.batch, batch.num_graphs))

    @staticmethod
    def _mlp(width: int) -> nn.Module:
        return nn.Sequential(
            nn.Linear(width, 2 * width), nn.BatchNorm1d(2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )


class _SummedEmbeddings(nn.Module):
    def __init__(self, sizes: tuple[int, ...], width: int) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(size, width) for size in sizes)

    def forward(self, codes: Tensor) -> Tensor:
        first, *others = (table(column) for table, column in zip(self.tables, codes.T, strict=True))
        return sum(others, first)
