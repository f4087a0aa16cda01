"""Crippen's atomic logP and refractivity, from RDKit's table of patterns.

Matching the patterns takes twice as long as parsing a molecule. An atom's type depends only on its
surroundings, so the patterns are matched only in molecules with surroundings that were not met before.
RDKit's own routine also stops at 1,000 matches, which in a large molecule makes types depend on atom order.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from rdkit import Chem, RDConfig

_ALL_MATCHES = 2**31 - 1
_type_of_surroundings: dict[int, int] = {}


def crippen_contributions(
    mols: Sequence[Chem.Mol], z: np.ndarray, atom_facts: np.ndarray, ends: np.ndarray, bond_types: np.ndarray
) -> np.ndarray:
    """`[atoms, 2]` for molecules laid end to end.

    `atom_facts` has a column for each of aromaticity, charge, hydrogens and degree, and `ends` is
    `[bonds, 2]`, counted across the molecules.
    """
    starts = np.cumsum([0, *(mol.GetNumAtoms() for mol in mols)])
    surroundings = _surroundings(z, atom_facts, ends, bond_types)
    keys, examples, inverse = np.unique(surroundings, return_index=True, return_inverse=True)
    for key, atom in zip(keys.tolist(), examples.tolist(), strict=True):
        if key not in _type_of_surroundings:
            owner = starts.searchsorted(atom, side="right") - 1
            own = surroundings[starts[owner] : starts[owner + 1]].tolist()
            _learn_types(mols[owner], own)
    types = np.array([_type_of_surroundings[key] for key in keys.tolist()], dtype=np.int64)
    return _table()[1][types[inverse]]


def _surroundings(
    z: np.ndarray, atom_facts: np.ndarray, ends: np.ndarray, bond_types: np.ndarray
) -> np.ndarray:
    """A 64-bit hash of all that the patterns can see from each atom."""
    atom, neighbour = np.concatenate([ends, ends[:, ::-1]]).T
    bonds = np.tile(bond_types, 2).astype(np.uint64)
    packed = np.column_stack([z, atom_facts]).astype(np.uint8).astype(np.uint64)
    own = _mix(packed @ (256 ** np.arange(packed.shape[1], dtype=np.uint64)))
    # The patterns reach one bond, but two from =O or a charged oxygen, and three from a hydrogen.
    has_double_bond = np.bincount(atom[bonds == int(Chem.BondType.DOUBLE)], minlength=len(z)) > 0
    reach = np.where(z == 1, 3, 1 + ((z == 8) & (has_double_bond | (atom_facts[:, 1] != 0))))
    # Of a neighbour they ask its element, aromaticity and charge only.
    seen = _mix(packed[:, :3] @ (256 ** np.arange(3, dtype=np.uint64)))
    keys = np.zeros_like(own)
    for distance in range(1, reach.max(initial=0) + 1):
        around = np.zeros_like(own)
        np.add.at(around, atom, _mix(seen[neighbour] + bonds))
        seen = _mix(own + _mix(around))
        keys[reach == distance] = seen[reach == distance]
    return keys


def _mix(values: np.ndarray) -> np.ndarray:
    """SplitMix64."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))


def _learn_types(mol: Chem.Mol, surroundings: list[int]) -> None:
    """An atom's type is the first pattern that it matches, or -1."""
    unknown = {key for key in surroundings if key not in _type_of_surroundings}
    for index, pattern in enumerate(_table()[0]):
        for match in mol.GetSubstructMatches(pattern, False, False, False, _ALL_MATCHES):
            if (key := surroundings[match[0]]) in unknown:
                _type_of_surroundings[key] = index
                unknown.remove(key)
                if not unknown:
                    return
    _type_of_surroundings.update(dict.fromkeys(unknown, -1))


@cache
def _table() -> tuple[list[Chem.Mol], np.ndarray]:
    """The patterns and their two values, followed by zeros for an atom that matches none."""
    text = (Path(RDConfig.RDDataDir) / "Crippen.txt").read_text(encoding="utf-8")
    # The table built into RDKit corrects two of the file's patterns, for hydrogens near aromatic atoms.
    text = text.replace("[#1]O[!C;!N;!O;!S]", "[#1]O[!#6;!#7;!#8;!#16]")
    lines = text.replace("[#1][!C;!N;!O]", "[#1][!#6;!#7;!#8]").splitlines()
    rows = [[*line.split("\t"), ""] for line in lines if line[:1].isalpha()]
    values = [(float(row[2]), float(row[3] or 0)) for row in rows]
    return [Chem.MolFromSmarts(row[1]) for row in rows], np.array([*values, (0, 0)])
