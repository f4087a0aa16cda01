"""Atoms, bonds and distances as the columns that the molecular network reads."""

import math
from itertools import accumulate

import torch
from torch import Tensor

from graphsym.chemistry.rings import RING_SIZES
from graphsym.models.molecule_batch import ATOM_CODE_SIZES, BOND_CODE_SIZES, MoleculeBatch

_RING_CODES = 1 + len(RING_SIZES)
ATOM_CHANNELS, BOND_CHANNELS = (sum(sizes) + _RING_CODES for sizes in (ATOM_CODE_SIZES, BOND_CODE_SIZES))
RADIAL_FUNCTIONS = 16
_SHORTEST, _CROWDING = 0.65, 2.0  # in angstroms: the centres are evenly spaced in exp(-length / _CROWDING)


def atom_columns(molecules: MoleculeBatch, dtype: torch.dtype) -> list[Tensor]:
    """Each atom's codes, and half the number of its bonds in each size of ring."""
    codes = _multi_hot(molecules.need("atom_codes"), ATOM_CODE_SIZES, dtype)
    places = (molecules.need("bonds") * _RING_CODES + molecules.need("rings")).flatten()
    halves = codes.new_full((1,), 0.5).expand(places.shape[0])
    rings = codes.new_zeros(codes.shape[0] * _RING_CODES).index_add(0, places, halves)
    return [codes, rings.view(-1, _RING_CODES)]


def bond_columns(molecules: MoleculeBatch, dtype: torch.dtype) -> Tensor:
    codes = torch.cat([molecules.need("bond_codes"), molecules.need("rings").unsqueeze(1)], dim=1)
    return _multi_hot(codes, (*BOND_CODE_SIZES, _RING_CODES), dtype)


def radial_basis(lengths: Tensor, cutoff: float) -> tuple[Tensor, Tensor]:
    """Gaussians that crowd at bond lengths, and an envelope that takes messages smoothly to zero."""
    lengths = lengths.unsqueeze(1)
    first, last = (math.exp(-end / _CROWDING) for end in (min(_SHORTEST, cutoff / 2), cutoff))
    position = (torch.exp(lengths / -_CROWDING) - first) * ((RADIAL_FUNCTIONS - 1) / (last - first))
    centres = torch.arange(RADIAL_FUNCTIONS, device=lengths.device, dtype=lengths.dtype)
    # Without the clamp the far tails are denormal numbers, which slow every product that they enter.
    gaussians = (position - centres).square().clamp(max=40).mul(-0.5).exp()
    return gaussians, (torch.cos(lengths * (math.pi / cutoff)) + 1) / 2


def _multi_hot(codes: Tensor, sizes: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """One-hot columns side by side: a matrix product on them is faster than a table for each."""
    starts = torch.tensor([0, *accumulate(sizes[:-1])]).to(codes.device, non_blocking=True)
    return codes.new_zeros(codes.shape[0], sum(sizes), dtype=dtype).scatter_(1, codes + starts, 1)
