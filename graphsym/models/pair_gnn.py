"""The molecular network."""

import math
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any, Self

import torch
from torch import Tensor, nn

from graphsym.chemistry.elements import NUM_ELEMENTS
from graphsym.chemistry.geometry import distances, neighbour_pairs
from graphsym.errors import InputError, NotFittedError, check_integer
from graphsym.models.gated_messages import PAIR_INIT_SCALE
from graphsym.models.molecule_batch import ATOM_CODE_SIZES, BOND_CODE_SIZES, MoleculeBatch
from graphsym.models.pair_sum import pair_sum
from graphsym.pairs.features import PairFeatures
from graphsym.pairs.fitted import FittedModule
from graphsym.pairs.squash import NOT_FINITE
from graphsym.sphere.embedding import SphericalEmbedding
from graphsym.sphere.penalty import CollisionPenalty
from graphsym.tensors import require

_RADIAL_FUNCTIONS = 24
_TYPICAL_ATOMS = 20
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
        depth: int = 3,
        *,
        edge_width: int = 32,
        cutoff: float | None = None,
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
        self.collisions = CollisionPenalty(every=_PENALTY_EVERY) if penalty_weight else None
        self.read_codes = nn.Linear(sum(ATOM_CODE_SIZES), width, bias=False) if cutoff is None else None
        self.read_scalars = nn.Linear(self.num_scalars, width, bias=False) if node_scalars else None
        self.pairs = PairFeatures(degree, squash=squash) if pair_features else None
        pair_channels = self.num_scalars * self.pairs.channels_per_column if self.pairs else 0
        edge_dim = sum(BOND_CODE_SIZES) if cutoff is None else _RADIAL_FUNCTIONS
        # ReLU is several times cheaper, but a function of positions should be smooth.
        self.activation = nn.ReLU() if cutoff is None else nn.SiLU()
        self.read_edges = nn.Linear(pair_channels + edge_dim, edge_width)
        with torch.no_grad():
            self.read_edges.weight[:, :pair_channels] *= PAIR_INIT_SCALE
            nn.init.normal_(self.read_edges.weight[:, pair_channels:], std=0.5)
        self.blocks = nn.ModuleList(_Block(width, edge_width, self.activation) for _ in range(depth))
        self.atom_output = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), self.activation)
        self.head = nn.Sequential(
            nn.Linear(2 * width, width), self.activation, nn.Linear(width, out_channels)
        )
        self.register_settings(cutoff=cutoff or 0, spherical=spherical)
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
        molecules = self._as_batch(data)
        scalars = self._scalars(molecules)
        table = (
            self.elements.table() if isinstance(self.elements, SphericalEmbedding) else self.elements.weight
        )
        h = (table * self.element_scale).index_select(0, molecules.z)
        if self.read_codes is not None:
            h = h + self.read_codes(_multi_hot(molecules.need("atom_codes"), ATOM_CODE_SIZES, h.dtype))
        if self.read_scalars is not None:
            mean, deviation = self.scalar_moments
            # The logarithmic tail keeps a rare metal's values from swamping everything else.
            h = h + self.read_scalars(((scalars - mean) / deviation).to(h.dtype).asinh())

        pairs, envelope = self._pairs(molecules), None
        if self.cutoff is None:
            edge_inputs = _multi_hot(molecules.need("bond_codes"), BOND_CODE_SIZES, h.dtype)
        else:
            edge_inputs, envelope = _radial_basis(
                distances(molecules.need("pos"), pairs).to(h.dtype), self.cutoff
            )
        if self.pairs is not None:
            features = self.pairs.edges(scalars, pairs)
            edge_inputs = torch.cat([features.to(h.dtype), edge_inputs], dim=1)
        edges = self.activation(self.read_edges(edge_inputs))
        if envelope is not None:
            edges = edges * envelope
        for block in self.blocks:
            h = block(h, pairs, edges)

        h = self.atom_output(h)
        total = h.new_zeros(molecules.size, h.shape[1]).index_add(0, molecules.batch, h)
        atoms = h.new_zeros(molecules.size, 1).index_add(0, molecules.batch, h.new_ones(h.shape[0], 1))
        return self.head(torch.cat([total / atoms.clamp(min=1), total / _TYPICAL_ATOMS], dim=1))

    def prepare(self, data: Any) -> MoleculeBatch:
        """The molecules on the model's device. Given CPU data, a step on the result never waits for a GPU.

        Finding bonds and neighbours gives sizes that depend on the data, so it is done before the move.
        """
        molecules = self._as_batch(data)
        if self.cutoff is not None:
            molecules = molecules._replace(neighbours=self._pairs(molecules))
        return molecules.to(self.seen_elements.device)

    def penalty(self, progress: float = 0.0) -> Tensor:
        """The weighted collision penalty. `progress`, from 0 to 1 over training, anneals its kernel."""
        self._check_fitted()
        if self.collisions is None:
            return self.elements.weight.new_zeros(())
        self.collisions.set_progress(progress)
        return self.penalty_weight * self.collisions(self.elements.weight.index_select(0, self.seen_elements))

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
        if self.pairs is None and self.read_scalars is None:  # nothing reads them, so none are needed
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

    def forward(self, h: Tensor, pairs: Tensor, edges: Tensor) -> Tensor:
        # The gate is the same in both directions, so it is computed once for each pair.
        normed = self.norm(h)
        return h + self.output(
            self.activation(self.hidden(normed + pair_sum(normed, self.gate(edges), pairs)))
        )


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


def _multi_hot(codes: Tensor, sizes: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """One-hot columns side by side: a matrix product on them is faster than a table for each."""
    starts = torch.tensor([0, *accumulate(sizes[:-1])]).to(codes.device, non_blocking=True)
    return codes.new_zeros(codes.shape[0], sum(sizes), dtype=dtype).scatter_(1, codes + starts, 1)


def _radial_basis(lengths: Tensor, cutoff: float) -> tuple[Tensor, Tensor]:
    """Gaussians of each length, and an envelope that takes messages smoothly to zero at the cutoff."""
    fraction = lengths.unsqueeze(1) / cutoff
    centres = torch.arange(_RADIAL_FUNCTIONS, device=lengths.device)
    # Without the clamp the far tails are denormal numbers, which slow every product that they enter.
    gaussians = (fraction * (_RADIAL_FUNCTIONS - 1) - centres).square().clamp(max=40).mul(-0.5).exp()
    return gaussians, (torch.cos(math.pi * fraction) + 1) / 2
