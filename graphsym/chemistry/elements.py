"""Properties of the elements, indexed by atomic number. Row 0 is the wildcard atom `*`."""

from functools import cache
from typing import Any

import numpy as np
from torch import Tensor

from graphsym.errors import InputError
from graphsym.tensors import require

NUM_ELEMENTS = 119

# Pauling's scale, a period to a line or two. The light noble gases have no Pauling value and take Allen's;
# the wildcard takes carbon's, and elements past lawrencium a typical metal's.
_PERIODS = """
    2.55
    2.20 4.16
    0.98 1.57 2.04 2.55 3.04 3.44 3.98 4.79
    0.93 1.31 1.61 1.90 2.19 2.58 3.16 3.24
    0.82 1.00 1.36 1.54 1.63 1.66 1.55 1.83 1.88 1.91 1.90 1.65 1.81 2.01 2.18 2.55 2.96 3.00
    0.82 0.95 1.22 1.33 1.60 2.16 1.90 2.20 2.28 2.20 1.93 1.69 1.78 1.96 2.05 2.10 2.66 2.60
    0.79 0.89 1.10 1.12 1.13 1.14 1.13 1.17 1.20 1.20 1.10 1.22 1.23 1.24 1.25 1.10 1.27
              1.30 1.50 2.36 1.90 2.20 2.20 2.28 2.54 2.00 1.62 1.87 2.02 2.00 2.20 2.20
    0.79 0.90 1.10 1.30 1.50 1.38 1.36 1.28 1.13 1.28 1.30 1.30 1.30 1.30 1.30 1.30 1.30
"""
ELECTRONEGATIVITY = np.array(_PERIODS.split() + ["1.5"] * 15, dtype=np.float64)


def from_ogb_code(code: Any) -> Any:
    """Atomic numbers from OGB's element codes, which count from hydrogen as 0 and end with `*`."""
    return (code + 1) % NUM_ELEMENTS


@cache
def covalent_radii() -> np.ndarray:
    """In angstroms; the wildcard takes carbon's."""
    from rdkit import Chem

    return np.array([Chem.GetPeriodicTable().GetRcovalent(z or 6) for z in range(NUM_ELEMENTS)])


def check_atomic_numbers(z: Tensor) -> None:
    if not isinstance(z, Tensor):
        raise InputError(f"z must be a tensor, not {type(z).__name__}")
    if z.ndim != 1 or z.is_floating_point():
        raise InputError(f"z must be a vector of integers, not {z.dtype} of shape {list(z.shape)}")
    require((z >= 0) & (z < NUM_ELEMENTS), "z must hold atomic numbers from 0 to 118")
