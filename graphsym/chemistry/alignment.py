"""Scalars from a SMILES string, in the atom order of a graph that may list the atoms differently."""

from collections.abc import Iterable, Sequence

import numpy as np
from rdkit import Chem

from graphsym.chemistry.molecule import atom_scalars, atoms_of, parse_leniently
from graphsym.errors import InputError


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


def aligned_scalars(
    smiles: str, count: int, edges: np.ndarray, z: np.ndarray | None, hydrogens: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The atomic numbers and scalars of a graph's `count` nodes.

    `edges` is `[2, edges]`. `z` and `hydrogens`, the number of implicit hydrogens, describe the nodes
    where the graph has them. `z` may count from hydrogen as 0, as OGB does.
    """
    mol = molecule_with_atoms(smiles, count)
    atoms = atoms_of(mol)
    own_z = np.array([atom.GetAtomicNum() for atom in atoms], dtype=np.int64)
    own_hydrogens = np.array([atom.GetTotalNumHs() for atom in atoms], dtype=np.int64)
    own_bonds = _bond_set(np.array(Chem.GetAdjacencyMatrix(mol).nonzero()))
    scalars, bonds = atom_scalars(mol, atoms), _bond_set(edges)
    if z is not None and not np.array_equal(np.sort(z), np.sort(own_z)):
        z = (z + 1) % 119
    has_same_atoms = all(
        given is None or np.array_equal(given, own) for given, own in ((z, own_z), (hydrogens, own_hydrogens))
    )
    if has_same_atoms and bonds == own_bonds:
        return own_z, scalars
    if z is None:
        raise InputError(
            f"the graph's bonds are not those of {smiles!r} in order, and it has no z to match them by"
        )

    graph = _skeleton(z, np.zeros_like(z) if hydrogens is None else hydrogens, bonds)
    written = _skeleton(own_z, np.zeros_like(z) if hydrogens is None else own_hydrogens, own_bonds)
    order = list(written.GetSubstructMatch(graph))
    if len(order) != count or len(bonds) != len(own_bonds) or not np.array_equal(own_z[order], z):
        raise InputError(f"the graph's atoms and bonds are not those of {smiles!r}")
    # Atoms that the skeleton cannot tell apart could be matched either way, so they share a value.
    classes = np.array(Chem.CanonicalRankAtoms(written, breakTies=False))
    alike = classes[:, None] == classes
    if (alike & (own_hydrogens[:, None] != own_hydrogens)).any():
        raise InputError(
            f"the graph is not in the order of {smiles!r}, and without hydrogens the match is ambiguous"
        )
    return z, (alike @ scalars.astype(np.float64) / alike.sum(1, keepdims=True))[order].astype(np.float32)


def _bond_set(edges: np.ndarray) -> set[tuple[int, int]]:
    return {(i, j) for i, j in np.sort(edges, axis=0).T.tolist() if i != j}


def _skeleton(z: np.ndarray, hydrogens: np.ndarray, bonds: Iterable[Sequence[int]]) -> Chem.Mol:
    """Elements and connections only, with the hydrogen count in the isotope so that matching sees it."""
    mol = Chem.RWMol()
    for element, attached in zip(z.tolist(), hydrogens.tolist(), strict=True):
        atom = Chem.Atom(element)
        atom.SetIsotope(attached + 1)
        atom.SetNoImplicit(True)
        mol.AddAtom(atom)
    for i, j in bonds:
        mol.AddBond(i, j, Chem.BondType.SINGLE)
    mol.UpdatePropertyCache(strict=False)
    return mol
