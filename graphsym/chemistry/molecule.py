"""RDKit molecules as arrays. Worker processes import this, so it does not import torch."""

from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import rdMolDescriptors, rdPartialCharges

from graphsym.errors import InputError

BOND_GRAPH_SCALARS = ("charge", "logp", "refractivity", "electronegativity")

_CIP_LABELS = {"R": 1, "S": 2}
_HYBRIDISATIONS = {
    Chem.HybridizationType.names[n]: i for i, n in enumerate(("SP", "SP2", "SP3", "SP3D", "SP3D2"))
}
_BOND_TYPES = {Chem.BondType.names[n]: i for i, n in enumerate(("SINGLE", "DOUBLE", "TRIPLE", "AROMATIC"))}
_BOND_STEREO = {Chem.BondStereo.STEREOZ: 1, Chem.BondStereo.STEREOE: 2}
_LARGEST_ATOM_CODES = np.array([2, 11, 11, 9, 5, 5, 1, 1])


class MoleculeArrays(NamedTuple):
    """Molecules end to end, with the fields of `PackedMolecules`. `scalars` lacks the electronegativity."""

    atom_counts: np.ndarray
    bond_counts: np.ndarray
    z: np.ndarray
    scalars: np.ndarray
    atom_codes: np.ndarray
    bonds: np.ndarray
    bond_codes: np.ndarray
    pos: np.ndarray | None = None


def parse_leniently(smiles: str, keep_hydrogens: bool = False) -> Chem.Mol:
    """Parse a published data set's SMILES, accepting valences that current RDKit rejects."""
    options = Chem.SmilesParserParams()
    options.removeHs, options.parseName = not keep_hydrogens, False
    with rdBase.BlockLogs():
        mol = Chem.MolFromSmiles(smiles.strip(), options)
        if mol is not None:
            return mol
        options.sanitize = options.removeHs = False
        mol = Chem.MolFromSmiles(smiles.strip(), options)
        if mol is None:
            raise InputError(f"{smiles!r} is not valid SMILES")
        mol.UpdatePropertyCache(strict=False)
        Chem.SanitizeMol(
            mol, Chem.SANITIZE_ALL ^ Chem.SANITIZE_PROPERTIES ^ Chem.SANITIZE_KEKULIZE, catchErrors=True
        )
        return mol if keep_hydrogens else Chem.RemoveHs(mol, sanitize=False)


def atoms_of(mol: Chem.Mol) -> list[Chem.Atom]:
    return list(map(mol.GetAtomWithIdx, range(mol.GetNumAtoms())))  # much faster than GetAtoms


def atom_scalars(mol: Chem.Mol, atoms: list[Chem.Atom]) -> np.ndarray:
    """`BOND_GRAPH_SCALARS`: Gasteiger charge, Crippen's two contributions and Pauling electronegativity."""
    return with_electronegativity(
        _computed_scalars([mol], atoms), _integers(map(Chem.Atom.GetAtomicNum, atoms))
    )


def with_electronegativity(scalars: np.ndarray, z: np.ndarray) -> np.ndarray:
    from graphsym.chemistry.elements import ELECTRONEGATIVITY  # imports torch

    return np.column_stack([scalars, ELECTRONEGATIVITY[z].astype(np.float32)])


def cip_code(atom: Chem.Atom) -> int:
    """0, 1 for R or 2 for S. RDKit's chiral tag would depend on the order of the atoms."""
    return _CIP_LABELS.get(atom.GetProp("_CIPCode"), 0) if atom.HasProp("_CIPCode") else 0


def molecule_graph(mol: Chem.Mol) -> MoleculeArrays:
    return molecule_arrays([mol])


def molecule_arrays(mols: Sequence[Chem.Mol], with_positions: bool = False) -> MoleculeArrays:
    """Each column is one `map` over all the atoms or bonds, so that no Python code runs for each."""
    atoms = list(chain.from_iterable(map(atoms_of, mols)))
    bonds = list(chain.from_iterable(map(mol.GetBondWithIdx, range(mol.GetNumBonds())) for mol in mols))
    atom, bond = Chem.Atom, Chem.Bond
    cip = _integers(map(atom.HasProp, atoms, repeat("_CIPCode")))
    cip[cip > 0] = [cip_code(atoms[index]) for index in np.flatnonzero(cip)]
    atom_codes = [
        cip,
        _integers(map(atom.GetTotalDegree, atoms)),
        _integers(map(atom.GetFormalCharge, atoms)) + 5,
        _integers(map(atom.GetTotalNumHs, atoms)),
        _integers(map(atom.GetNumRadicalElectrons, atoms)),
        _integers(map(_HYBRIDISATIONS.get, map(atom.GetHybridization, atoms), repeat(5))),
        _integers(map(atom.GetIsAromatic, atoms)),
        _integers(map(atom.IsInRing, atoms)),
    ]
    bond_codes = [
        _integers(map(_BOND_TYPES.get, map(bond.GetBondType, bonds), repeat(4))),
        _integers(map(_BOND_STEREO.get, map(bond.GetStereo, bonds), repeat(0))),
        _integers(map(bond.GetIsConjugated, bonds)),
    ]
    ends = [_integers(map(end, bonds)) for end in (bond.GetBeginAtomIdx, bond.GetEndAtomIdx)]
    positions = (mol.GetConformer().GetPositions() for mol in mols)
    return MoleculeArrays(
        atom_counts=_integers(map(Chem.Mol.GetNumAtoms, mols)),
        bond_counts=_integers(map(Chem.Mol.GetNumBonds, mols)),
        z=_integers(map(atom.GetAtomicNum, atoms)),
        scalars=_computed_scalars(mols, atoms),
        atom_codes=np.column_stack(atom_codes).clip(0, _LARGEST_ATOM_CODES).astype(np.uint8),
        bonds=np.column_stack(ends),
        bond_codes=np.column_stack(bond_codes).astype(np.uint8),
        pos=np.vstack([np.empty((0, 3)), *positions], dtype=np.float32) if with_positions else None,
    )


def _computed_scalars(mols: Sequence[Chem.Mol], atoms: list[Chem.Atom]) -> np.ndarray:
    """One atom without Gasteiger parameters leaves its whole fragment uncharged. Formal charges stand in."""
    for mol in mols:
        rdPartialCharges.ComputeGasteigerCharges(mol)
    charges = np.fromiter(map(Chem.Atom.GetDoubleProp, atoms, repeat("_GasteigerCharge")), np.float64)
    for index in np.flatnonzero(~np.isfinite(charges)):
        charges[index] = atoms[index].GetFormalCharge()
    crippen = chain.from_iterable(rdMolDescriptors._CalcCrippenContribs(mol, True) for mol in mols)
    contributions = np.fromiter(chain.from_iterable(crippen), np.float64).reshape(-1, 2)
    return np.column_stack([charges, contributions]).astype(np.float32)


def _integers(values: Iterable[int]) -> np.ndarray:
    return np.fromiter(values, np.int64)
