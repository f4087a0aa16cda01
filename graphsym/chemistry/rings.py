"""The smallest ring through each bond, which message passing cannot work out for itself."""

import numpy as np
import torch
from torch import Tensor

from graphsym.kernels import kernel
from graphsym.tensors import require_in_range

RING_SIZES = range(3, 9)
_SMALLEST, _LARGEST = RING_SIZES[0], RING_SIZES[-1]


def ring_codes(bonds: Tensor, atoms: int) -> Tensor:
    """For each of `[2, bonds]`, 1 + the place of its smallest ring in `RING_SIZES`, or else 0."""
    require_in_range(bonds, atoms)
    return torch.from_numpy(_ring_codes(bonds.cpu().contiguous().numpy(), atoms)).to(bonds.device)


@kernel
def _ring_codes(bonds: np.ndarray, atoms: int) -> np.ndarray:
    """A breadth-first search from one end of each bond to the other, without that bond."""
    # Each atom's half-bonds form a linked list. Half-bond `h` belongs to bond `h // 2`.
    first, following = np.full(atoms, -1), np.empty(2 * bonds.shape[1], np.int64)
    for half in range(len(following)):
        atom = bonds[half % 2, half // 2]
        following[half], first[atom] = first[atom], half
    codes, seen_by = np.zeros(bonds.shape[1], np.int64), np.full(atoms, -1)
    queue, path_atoms = np.empty(atoms, np.int64), np.empty(atoms, np.int64)
    for bond in range(len(codes)):
        start, goal = bonds[0, bond], bonds[1, bond]
        queue[0], path_atoms[start], seen_by[start] = start, 1, bond
        head, tail = 0, 1
        while head < tail and seen_by[goal] != bond and path_atoms[queue[head]] < _LARGEST:
            half = first[queue[head]]
            while half >= 0:
                other = bonds[1 - half % 2, half // 2]
                if half // 2 != bond and seen_by[other] != bond:
                    queue[tail], path_atoms[other], seen_by[other] = other, path_atoms[queue[head]] + 1, bond
                    tail += 1
                half = following[half]
            head += 1
        if seen_by[goal] == bond:
            codes[bond] = max(path_atoms[goal] - _SMALLEST + 1, 0)
    return codes
