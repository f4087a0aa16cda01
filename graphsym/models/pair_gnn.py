"""The molecular network."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from graphsym.chemistry.elements import NUM_ELEMENTS
from graphsym.chemistry.geometry import distances, neighbour_pairs
from graphsym.chemistry.rings import ring_codes
from graphsym.errors import InputError, NotFittedError, check_integer
from graphsym.models.gated_messages import PAIR_INIT_SCALE
from graphsym.models.molecule_batch import MoleculeBatch
from graphsym.models.molecule_inputs import (
    ATOM_CHANNELS,
    BOND_CHANNELS,
    RADIAL_FUNCTIONS,
    atom_columns,
    bond_columns,
    radial_basis,
)
from graphsym.models.pair_sum import pair_sum
from graphsym.pairs.features import PairFeatures
from graphsym.pairs.fitted import FittedModule
from graphsym.pairs.squash import NOT_FINITE
from graphsym.sphere.embedding import SphericalEmbedding
from graphsym.sphere.penalty import CollisionPenalty
from graphsym.tensors import require

# Scales chosen on validation data. In 3D, pair features at full strength drown the distance.
_ELEMENT_SCALE_ON_BONDS = 0.3
_PAIR_SCALE_IN_3D, _MESSAGE_SCALE_IN_3D = 0.25, 2.5
_PENALTY_EVERY = 16


class PairGNN(FittedModule):
    """A molecular network with pair features on its edges and its elements on a sphere.

    Call `fit` on the training molecules, then add `penalty()` to the loss at each step. Molecules are a PyG
    `Data` or `Batch` from graphsym's data sets or from `AddAtomScalars`, or a `MoleculeBatch`.

    Args:
        out_channels: The number of outputs for each molecule.
        width, depth: Of the stack of gated convolutions.
        edge_width: Of the edge embedding, from which each layer computes its gates.
        cutoff: `None` passes messages along bonds. A distance in angstroms passes them between all atoms
            that close, with a radial basis, and reads only elements, scalars and positions.
        ring_sizes: Tell the atoms and bonds of a bond graph the size of their smallest ring.
        num_scalars: The columns of `atom_scalars`: by default 4 for bond graphs and 3 in 3D.
        node_scalars: Give each atom its own scalars.
        pair_features: Give each edge the pair features of its endpoints' scalars.
        degree, squash: Of those features.
        spherical: Keep the element table on the sphere.
        penalty_weight: Of the collision penalty on the elements seen by `fit`; 0 turns it off.

    Shapes:
        The output is `[molecules, out_channels]`.
    """

    seen_elements: Tensor
    scalar_moments: Tensor

    def __init__(
        self,
        out_channels: int = 1,
        width: int = 64,
        depth: int = 2,
        *,
        edge_width: int = 32,
        cutoff: float | None = None,
        ring_sizes: bool = True,
        num_scalars: int | None = None,
        node_scalars: bool = True,
        pair_features: bool = True,
        degree: int = 4,
        squash: str = "sigmoid",
        spherical: bool = True,
        penalty_weight: float = 0.01,
    ) -> None:
        super().__init__()
        for name, value in {
            "out_channels": out_channels,
            "width": width,
            "depth": depth,
            "edge_width": edge_width,
        }.items():
            check_integer(name, value, 1)
        if cutoff is not None and not 0 < cutoff < math.inf:
            raise InputError(f"cutoff must be a positive distance, not {cutoff}")
        if not 0 <= penalty_weight < math.inf:
            raise InputError(f"penalty_weight must be zero or positive, not {penalty_weight}")
        self.cutoff, self.penalty_weight = cutoff, penalty_weight
        self.num_scalars = num_scalars or (4 if cutoff is None else 3)
        self.elements = (SphericalEmbedding if spherical else nn.Embedding)(NUM_ELEMENTS, width)
        self.element_scale = math.sqrt(width) if spherical else 1.0  # so that both tables start alike
        self.element_scale *= _ELEMENT_SCALE_ON_BONDS if cutoff is None else 1.0
        self.pair_scale = 1.0 if cutoff is None else _PAIR_SCALE_IN_3D
        self.collisions = CollisionPenalty(every=_PENALTY_EVERY) if penalty_weight else None
        self.node_scalars, self.ring_sizes = node_scalars, ring_sizes
        atom_channels = ATOM_CHANNELS * (cutoff is None) + self.num_scalars * node_scalars
        self.read_atoms = nn.Linear(atom_channels, width, bias=False) if atom_channels else None
        self.pairs = PairFeatures(degree, squash=squash) if pair_features else None
        pair_channels = self.num_scalars * self.pairs.channels_per_column if self.pairs else 0
        self.edge_channels = BOND_CHANNELS if cutoff is None else RADIAL_FUNCTIONS
        # ReLU is several times cheaper, but a function of positions should be smooth.
        self.activation = nn.ReLU() if cutoff is None else nn.SiLU()
        self.read_edges = nn.Linear(pair_channels + self.edge_channels, edge_width)
        with torch.no_grad():
            self.read_edges.weight[:, :pair_channels] *= PAIR_INIT_SCALE / self.pair_scale
            nn.init.normal_(self.read_edges.weight[:, pair_channels:], std=0.5)
        self.blocks = nn.ModuleList(_Block(width, edge_width, self.activation) for _ in range(depth))
        self.atom_output = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), self.activation)
        self.read_totals = nn.Linear(2 * width, width)
        # Counts of the atoms' own features reach the head directly, as descriptors would.
        self.read_counts = nn.Linear(2 * atom_channels, width, bias=False) if cutoff is None else None
        self.output = nn.Linear(width, out_channels)
        self.register_settings(cutoff=cutoff or 0, spherical=spherical, ring_sizes=ring_sizes)
        self.register_buffer("seen_elements", torch.empty(0, dtype=torch.long))
        self.register_buffer("scalar_moments", torch.empty(2, 0, dtype=torch.float64))

    @property
    def is_fitted(self) -> bool:
        return self.seen_elements.shape[0] > 0

    @torch.no_grad()
    def fit(self, molecules: Any) -> Self:
        """Learn the elements in use, the scalars' scale and the pair features, in one pass."""
        is_single = isinstance(molecules, MoleculeBatch) or hasattr(molecules, "edge_stores")
        statistics = _AtomStatistics(self.num_scalars)
        endpoints = self._endpoints([molecules] if is_single else molecules, statistics)
        if self.pairs is None:
            for _ in endpoints:
                pass
        else:
            self.pairs.fit(endpoints)
        if not statistics.counts.any():
            raise InputError("the training set is empty")
        device = self.seen_elements.device
        self.seen_elements = statistics.counts.nonzero().squeeze(1).to(device)
        self.scalar_moments = statistics.mean_and_deviation().to(device)
        return self

    def forward(self, data: Any) -> Tensor:
        self._check_fitted()
        molecules = self._with_structure(self._as_batch(data))
        scalars, pairs = self._scalars(molecules), self._pairs(molecules)
        table = (
            self.elements.table() if isinstance(self.elements, SphericalEmbedding) else self.elements.weight
        )
        h = (table * self.element_scale).index_select(0, molecules.z)
        if self.read_atoms is not None:
            atoms = self._atom_inputs(molecules, scalars, h.dtype)
            h = h + self.read_atoms(atoms)

        edges = self._edges(molecules, self._pair_inputs(molecules, scalars, pairs), pairs, h.dtype)
        for block in self.blocks:
            h = h + block(h, edges, partial(self._sum_messages, pairs=pairs))

        sizes = h.new_zeros(molecules.size).index_add(0, molecules.batch, h.new_ones(h.shape[0]))
        hidden = self.read_totals(_mean_and_sum(self.atom_output(h), molecules, sizes, 20))
        if self.read_counts is not None:
            hidden = hidden + self.read_counts(_mean_and_sum(atoms, molecules, sizes, 10))
        return self.output(self.activation(hidden))

    def prepare(self, data: Any) -> MoleculeBatch:
        """The molecules on the model's device. Given CPU data, a step on the result never waits for a GPU.

        Finding bonds, rings and neighbours depends on the data's values, so it is done before the move.
        """
        return self._with_structure(self._as_batch(data)).to(self.seen_elements.device)

    def penalty(self, progress: float = 0.0) -> Tensor:
        """The weighted collision penalty. `progress`, from 0 to 1 over training, anneals its kernel."""
        self._check_fitted()
        if self.collisions is None:
            return self.elements.weight.new_zeros(())
        self.collisions.set_progress(progress)
        return self.penalty_weight * self.collisions(self.elements.weight.index_select(0, self.seen_elements))

    def _atom_inputs(self, molecules: MoleculeBatch, scalars: Tensor, dtype: torch.dtype) -> Tensor:
        parts = atom_columns(molecules, dtype) if self.cutoff is None else []
        if self.node_scalars:
            # The logarithmic tail keeps a rare metal's values from swamping everything else.
            parts.append(self._standardised(scalars).to(dtype).asinh())
        return torch.cat(parts, dim=1)

    def _pair_inputs(self, molecules: MoleculeBatch, scalars: Tensor, pairs: Tensor) -> Tensor | None:
        return None if self.pairs is None else self.pairs.edges(scalars, pairs) * self.pair_scale

    def _edges(
        self, molecules: MoleculeBatch, features: Tensor | None, pairs: Tensor, dtype: torch.dtype
    ) -> Tensor:
        if self.cutoff is None:
            inputs, envelope = bond_columns(molecules, dtype), None
        else:
            inputs, envelope = radial_basis(distances(molecules.need("pos"), pairs).to(dtype), self.cutoff)
        if features is not None:
            inputs = torch.cat([features.to(dtype), inputs.expand(*features.shape[:-1], -1)], dim=-1)
        edges = self.activation(self.read_edges(inputs))
        return edges if envelope is None else edges * (envelope * _MESSAGE_SCALE_IN_3D)

    def _sum_messages(self, values: Tensor, gates: Tensor, pairs: Tensor) -> Tensor:
        return pair_sum(values, gates, pairs)

    def _standardised(self, scalars: Tensor) -> Tensor:
        mean, deviation = self.scalar_moments
        return (scalars - mean) / deviation

    def _with_structure(self, molecules: MoleculeBatch) -> MoleculeBatch:
        if (molecules.rings if self.cutoff is None else molecules.neighbours) is not None:
            return molecules
        if self.cutoff is not None:
            return molecules._replace(neighbours=self._pairs(molecules))
        bonds = molecules.need("bonds")
        rings = ring_codes(bonds, len(molecules.z)) if self.ring_sizes else torch.zeros_like(bonds[0])
        return molecules._replace(rings=rings)

    def _endpoints(
        self, molecules: Iterable[Any], statistics: "_AtomStatistics"
    ) -> Iterator[tuple[Tensor, Tensor]]:
        for batch in map(self._as_batch, molecules):
            scalars = self._scalars(batch)
            statistics.add(batch.z, scalars)
            if self.pairs is not None:
                first, second = self._pairs(batch)
                yield scalars.index_select(0, first), scalars.index_select(0, second)

    def _as_batch(self, data: Any) -> MoleculeBatch:
        return (
            data if isinstance(data, MoleculeBatch) else MoleculeBatch.from_pyg(data, self.cutoff is not None)
        )

    def _pairs(self, molecules: MoleculeBatch) -> Tensor:
        if self.cutoff is None:
            return molecules.need("bonds")
        if molecules.neighbours is not None:
            return molecules.neighbours
        return neighbour_pairs(molecules.need("pos"), molecules.batch, self.cutoff)

    def _scalars(self, molecules: MoleculeBatch) -> Tensor:
        if self.pairs is None and not self.node_scalars:  # nothing reads them, so none are needed
            return molecules.z.new_zeros(molecules.z.shape[0], self.num_scalars)
        scalars, shape = molecules.need("scalars"), (molecules.z.shape[0], self.num_scalars)
        if scalars.shape != shape:
            raise InputError(
                f"atom_scalars must have shape {list(shape)}, not {list(scalars.shape)}: "
                "set num_scalars, or the source of AddAtomScalars"
            )
        require(scalars.isfinite(), NOT_FINITE)
        is_moving = (
            self.cutoff is not None and molecules.need("pos").requires_grad and torch.is_grad_enabled()
        )
        if is_moving and not scalars.requires_grad:
            raise InputError(
                "a gradient in pos would miss the part through atom_scalars: apply AddAtomScalars after "
                "pos.requires_grad_(), or call requires_grad_() on scalars that do not depend on pos"
            )
        return scalars

    def _check_fitted(self) -> None:
        if not self.is_fitted:
            raise NotFittedError("PairGNN is not fitted yet: call fit on the training molecules first")


class _Block(nn.Module):
    def __init__(self, width: int, edge_width: int, activation: nn.Module) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.hidden = nn.Linear(width, width)
        self.gate = nn.Linear(edge_width, width, bias=False)  # a bias would pass messages at the cutoff
        self.output = nn.Linear(width, width)
        self.activation = activation

    def forward(self, h: Tensor, edges: Tensor, sum_messages: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """The gate is the same in both directions, so `edges` has one row for each pair."""
        h = self.norm(h)
        return self.output(self.activation(self.hidden(h + sum_messages(h, self.gate(edges)))))


class _AtomStatistics:
    def __init__(self, columns: int) -> None:
        self.counts = torch.zeros(NUM_ELEMENTS, dtype=torch.long)
        self.sums = torch.zeros(2, columns, dtype=torch.float64)

    def add(self, z: Tensor, scalars: Tensor) -> None:
        self.counts += z.cpu().bincount(minlength=NUM_ELEMENTS)
        values = scalars.detach().cpu().double()
        self.sums += torch.stack([values.sum(0), values.square().sum(0)])

    def mean_and_deviation(self) -> Tensor:
        mean, mean_square = self.sums / self.counts.sum()
        variance = mean_square - mean.square()
        return torch.stack([mean, torch.where(variance > 1e-12 * (1 + mean_square), variance, 1).sqrt()])


def _mean_and_sum(values: Tensor, molecules: MoleculeBatch, sizes: Tensor, typical_sum: float) -> Tensor:
    total = values.new_zeros(molecules.size, values.shape[1]).index_add(0, molecules.batch, values)
    return torch.cat([total / sizes.clamp(min=1).unsqueeze(1), total / typical_sum], dim=1)
