"""Neighbours in space, and the scalars that elements and geometry alone give."""

import torch
from torch import Tensor

from graphsym.chemistry import MAX_ATOMS
from graphsym.chemistry.elements import ELECTRONEGATIVITY, check_atomic_numbers, covalent_radii
from graphsym.errors import InputError
from graphsym.tensors import expand_ranges, require

_BOND_STRETCH = 1.14  # any longer, and the diagonals of strained four-membered rings count as bonds


def neighbour_pairs(pos: Tensor, batch: Tensor, cutoff: float) -> Tensor:
    """Each pair `i < j` of one molecule's atoms that is closer than `cutoff`, as `[2, pairs]`."""
    if pos.shape != (len(batch), 3):
        raise InputError(f"pos must have shape [{len(batch)}, 3], not {list(pos.shape)}")
    require(pos.isfinite(), "pos must be finite, but holds NaN or infinity")
    require(batch[1:] >= batch[:-1], "the atoms of a batch must be grouped by molecule, in order")
    following = torch.arange(1, len(batch) + 1, device=batch.device)
    partners = torch.searchsorted(batch, batch, right=True) - following
    require(partners < MAX_ATOMS, f"a 3D structure may have at most {MAX_ATOMS} atoms")
    second, first = expand_ranges(following, partners)
    pairs = torch.stack([first, second])
    return pairs.index_select(1, (distances(pos.detach(), pairs) < cutoff).nonzero().squeeze(1))


def distances(pos: Tensor, pairs: Tensor) -> Tensor:
    offset = pos.index_select(0, pairs[0]) - pos.index_select(0, pairs[1])
    return torch.linalg.vector_norm(offset if offset.is_floating_point() else offset.double(), dim=1)


def covalent_bonds(z: Tensor, pos: Tensor, batch: Tensor) -> Tensor:
    """The pairs of atoms that are about as close as their covalent radii allow."""
    pairs, stretch = _stretches(z, pos, batch)
    return pairs[:, stretch < _BOND_STRETCH]


def element_scalars(z: Tensor) -> Tensor:
    """Each atom's electronegativity and covalent radius."""
    check_atomic_numbers(z)
    return torch.stack([_look_up(ELECTRONEGATIVITY, z), _look_up(covalent_radii(), z)], dim=1).float()


def geometry_scalars(z: Tensor, pos: Tensor, batch: Tensor) -> Tensor:
    """Each atom's electronegativity, polarity and coordination: smooth, and unchanged by rigid motion.

    With `w_ij = exp(1 - (d_ij / (r_i + r_j))^2)`, which is 1 at the length of a single bond, coordination
    is the sum of `w_ij` and polarity, a rough partial charge, that of `w_ij (chi_j - chi_i)`.
    """
    (i, j), stretch = _stretches(z, pos, batch)
    chi = _look_up(ELECTRONEGATIVITY, z)
    weight = torch.exp(1 - stretch**2)
    pull = weight * (chi[j] - chi[i])
    polarity = torch.zeros_like(chi).index_add(0, i, pull).index_add(0, j, -pull)
    coordination = torch.zeros_like(chi).index_add(0, i, weight).index_add(0, j, weight)
    return torch.stack([chi, polarity, coordination], dim=1).float()


def _stretches(z: Tensor, pos: Tensor, batch: Tensor) -> tuple[Tensor, Tensor]:
    """All pairs within a molecule, and their distances in units of the two covalent radii."""
    check_atomic_numbers(z)
    pairs = neighbour_pairs(pos, batch, torch.inf)
    return pairs, distances(pos.double(), pairs) / _look_up(covalent_radii(), z)[pairs].sum(0)


def _look_up(table: object, z: Tensor) -> Tensor:
    return torch.as_tensor(table, device=z.device)[z.long()]
