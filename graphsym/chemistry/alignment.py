"""Scalars from a SMILES string, in the atom order of a graph that may list the atoms differently."""

from collections.abc import Iterable, Sequence

import numpy as np
from rdkit import Chem

from graphsym.chemistry.elements import from_ogb_code
from graphsym.chemistry.molecule import molecule_arrays, parse_leniently, with_electronegativity
from graphsym.errors import InputError

_CHARGE_AND_HYDROGENS = [2, 3]  # among the atom codes


def molecule_with_atoms(smiles: str, count: int) -> Chem.Mol:
    """The molecule with its hydrogens left out, as written or all added: whichever has `count` atoms."""
    mol = parse_leniently(smiles)
    if mol.GetNumAtoms() == count:
        return mol
    written = parse_leniently(smiles, keep_hydrogens=True)
    for candidate in (written, Chem.AddHs(mol), Chem.RemoveAllHs(mol, sanitize=False)):
        if candidate.GetNumAtoms() == count:
            return candidate
    raise InputError(f"the graph has {count} nodes, which is not the number of atoms in {smiles!r}")


def aligned_attributes(
    smiles: str, count: int, edges: np.ndarray, z: np.ndarray | None, states: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The atomic numbers, scalars and CIP labels of a graph's `count` nodes.

    `edges` is `[2, edges]`. `z`, and `states`, the codes of charge and hydrogen count, describe the nodes
    where the graph has them. `z` may count from hydrogen as 0, as OGB does.
    """
    own = molecule_arrays([molecule_with_atoms(smiles, count)])
    scalars, labels = with_electronegativity(own.scalars, own.z), own.atom_codes[:, 0].astype(np.int64)
    own_states = own.atom_codes[:, _CHARGE_AND_HYDROGENS].astype(np.int64)
    bonds, own_bonds = _bond_set(edges), _bond_set(own.bonds.T)
    if z is not None and not np.array_equal(np.sort(z), np.sort(own.z)):
        z = from_ogb_code(z)
    compared = ((z, own.z), (states, own_states))
    if bonds == own_bonds and all(given is None or np.array_equal(given, ours) for given, ours in compared):
        return own.z, scalars, labels
    if z is None:
        raise InputError(
            f"the graph's bonds are not those of {smiles!r} in order, and it has no z to match by"
        )

    unknown = np.zeros_like(own_states)
    graph = _skeleton(z, unknown if states is None else states, bonds)
    written = _skeleton(own.z, unknown if states is None else own_states, own_bonds)
    order = list(written.GetSubstructMatch(graph))
    if len(order) != count or len(bonds) != len(own_bonds) or not np.array_equal(own.z[order], z):
        raise InputError(f"the graph's atoms and bonds are not those of {smiles!r}")
    if states is None:
        # Atoms that the skeleton cannot tell apart could be matched either way, so they share a value.
        classes = np.array(Chem.CanonicalRankAtoms(written, breakTies=False))
        alike = classes[:, None] == classes
        if (alike & (own_states[:, 1:] != own_states[:, 1])).any():
            raise InputError(
                f"the graph is not in the order of {smiles!r}, and without hydrogens a match is ambiguous"
            )
        scalars = (alike @ scalars.astype(np.float64) / alike.sum(1, keepdims=True)).astype(np.float32)
    return own.z[order], scalars[order], labels[order]


def _bond_set(edges: np.ndarray) -> set[tuple[int, int]]:
    return {(i, j) for i, j in np.sort(edges, axis=0).T.tolist() if i != j}


def _skeleton(z: np.ndarray, states: np.ndarray, bonds: Iterable[Sequence[int]]) -> Chem.Mol:
    """Elements and connections only, with each state in the isotope so that matching sees it."""
    mol = Chem.RWMol()
    for element, (charge, hydrogens) in zip(z.tolist(), states.tolist(), strict=True):
        atom = Chem.Atom(element)
        atom.SetIsotope(1 + 16 * charge + hydrogens)
        atom.SetNoImplicit(True)
        mol.AddAtom(atom)
    for i, j in bonds:
        mol.AddBond(i, j, Chem.BondType.SINGLE)
    mol.UpdatePropertyCache(strict=False)
    return mol
