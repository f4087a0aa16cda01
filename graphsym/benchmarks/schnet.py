"""PyG's SchNet (Schütt et al. 2018), as a stand-in for `PairGNN`."""

from functools import partial
from typing import Any, Self

import torch
from torch import Tensor
from torch_geometric.nn import SchNet

from graphsym.chemistry.geometry import distances, neighbour_pairs
from graphsym.models.molecule_batch import MoleculeBatch


def radius_edges(pos: Tensor, batch: Tensor, cutoff: float) -> tuple[Tensor, Tensor]:
    """SchNet's own neighbour search needs a compiled extra."""
    pairs = neighbour_pairs(pos, batch, cutoff)
    return torch.cat([pairs, pairs.flip(0)], dim=1), distances(pos, pairs).repeat(2)


class SchNetPeer(torch.nn.Module):
    """One output. The defaults are PyG's."""

    def __init__(
        self,
        out_channels: int = 1,
        width: int = 128,
        depth: int = 6,
        gaussians: int = 50,
        cutoff: float = 10.0,
        readout: str = "add",
    ) -> None:
        super().__init__()
        self.cutoff, edges = cutoff, partial(radius_edges, cutoff=cutoff)
        self.schnet = SchNet(width, width, depth, gaussians, cutoff, edges, readout=readout)

    def fit(self, molecules: Any) -> Self:
        return self

    def prepare(self, molecules: MoleculeBatch) -> MoleculeBatch:
        return molecules.to(self.schnet.embedding.weight.device)

    def forward(self, molecules: MoleculeBatch) -> Tensor:
        return self.schnet(molecules.z, molecules.pos, molecules.batch)

    def penalty(self, progress: float) -> float:
        return 0.0
