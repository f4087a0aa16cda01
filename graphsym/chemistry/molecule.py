"""RDKit molecules as arrays. Worker processes import this, so it does not import torch."""

from collections.abc import Callable, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import rdPartialCharges

from graphsym.chemistry.crippen import crippen_contributions
from graphsym.errors import InputError

BOND_GRAPH_SCALARS = ("charge", "logp", "refractivity", "electronegativity")


def _code_table(enum: Any, codes: dict[str, int], other: int) -> np.ndarray:
    """OGB's code for each value of one of RDKit's enumerations."""
    table = np.full(max(enum.values) + 1, other)
    table[[int(enum.names[name]) for name in codes]] = list(codes.values())
    return table


_CIP_LABELS = {"R": 1, "S": 2}
_HYBRIDISATIONS = _code_table(Chem.HybridizationType, {"SP": 0, "SP2": 1, "SP3": 2, "SP3D": 3, "SP3D2": 4}, 5)
_BOND_TYPES = _code_table(Chem.BondType, {"SINGLE": 0, "DOUBLE": 1, "TRIPLE": 2, "AROMATIC": 3}, 4)
_BOND_STEREO = _code_table(Chem.BondStereo, {"STEREOZ": 1, "STEREOE": 2}, 0)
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
    if not isinstance(smiles, str):
        raise InputError(f"{smiles!r} is not valid SMILES")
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


def _atoms_of(mol: Chem.Mol) -> list[Chem.Atom]:
    return list(map(mol.GetAtomWithIdx, range(mol.GetNumAtoms())))  # much faster than GetAtoms


def with_electronegativity(scalars: np.ndarray, z: np.ndarray) -> np.ndarray:
    """All of `BOND_GRAPH_SCALARS`."""
    from graphsym.chemistry.elements import ELECTRONEGATIVITY  # imports torch

    return np.column_stack([scalars, ELECTRONEGATIVITY[z].astype(np.float32)])


def _cip_code(atom: Chem.Atom) -> int:
    """0, 1 for R or 2 for S. RDKit's chiral tag would depend on the order of the atoms."""
    return _CIP_LABELS.get(atom.GetProp("_CIPCode"), 0) if atom.HasProp("_CIPCode") else 0


def molecule_arrays(mols: Sequence[Chem.Mol], with_positions: bool = False) -> MoleculeArrays:
    arrays = _arrays(mols, list(chain.from_iterable(map(_atoms_of, mols))))
    if not with_positions:
        return arrays
    positions = [mol.GetConformer().GetPositions() for mol in mols]
    return arrays._replace(pos=np.vstack([np.empty((0, 3)), *positions], dtype=np.float32))


def in_canonical_order(arrays: MoleculeArrays, mols: Sequence[Chem.Mol]) -> MoleculeArrays:
    """The same atoms and bonds in one order, however the molecules were written."""
    ranks = np.fromiter(chain.from_iterable(map(Chem.CanonicalRankAtoms, mols)), np.int64)
    starts = arrays.atom_counts.cumsum() - arrays.atom_counts
    atoms = np.argsort(ranks + starts.repeat(arrays.atom_counts))
    first_atoms = starts.repeat(arrays.bond_counts)
    ends = np.sort(ranks[arrays.bonds + first_atoms[:, None]], axis=1)
    bonds = np.lexsort((ends[:, 1], ends[:, 0], first_atoms))
    return arrays._replace(
        z=arrays.z[atoms],
        scalars=arrays.scalars[atoms],
        atom_codes=arrays.atom_codes[atoms],
        bonds=ends[bonds],
        bond_codes=arrays.bond_codes[bonds],
        pos=None if arrays.pos is None else arrays.pos[atoms],
    )


def _arrays(mols: Sequence[Chem.Mol], atoms: list[Chem.Atom]) -> MoleculeArrays:
    """Each column is one `map` over all the atoms or bonds, so that no Python code runs for each."""
    atom, bond = Chem.Atom, Chem.Bond
    atom_counts, bond_counts = _columns(mols, Chem.Mol.GetNumAtoms, Chem.Mol.GetNumBonds)
    z, aromatic, charge, hydrogens, degree = _columns(
        atoms,
        atom.GetAtomicNum,
        atom.GetIsAromatic,
        atom.GetFormalCharge,
        atom.GetTotalNumHs,
        atom.GetTotalDegree,
    )
    radicals, hybridisation, in_ring = _columns(
        atoms, atom.GetNumRadicalElectrons, atom.GetHybridization, atom.IsInRing
    )
    cip = np.fromiter(map(atom.HasProp, atoms, repeat("_CIPCode")), np.int64, len(atoms))
    cip[cip > 0] = [_cip_code(atoms[index]) for index in np.flatnonzero(cip)]
    atom_codes = [
        cip,
        degree,
        charge + 5,
        hydrogens,
        radicals,
        _HYBRIDISATIONS[hybridisation],
        aromatic,
        in_ring,
    ]

    bonds = list(chain.from_iterable(map(mol.GetBondWithIdx, range(mol.GetNumBonds())) for mol in mols))
    ends = np.column_stack(_columns(bonds, bond.GetBeginAtomIdx, bond.GetEndAtomIdx))
    kind, stereo, conjugated = _columns(bonds, bond.GetBondType, bond.GetStereo, bond.GetIsConjugated)

    first_atoms = np.repeat(atom_counts.cumsum() - atom_counts, bond_counts)
    facts = np.column_stack([aromatic, charge, hydrogens, degree])
    crippen = crippen_contributions(mols, z, facts, ends + first_atoms[:, None], kind)
    return MoleculeArrays(
        atom_counts,
        bond_counts,
        z,
        scalars=np.column_stack([_partial_charges(mols, atoms, charge), crippen]).astype(np.float32),
        atom_codes=np.column_stack(atom_codes).clip(0, _LARGEST_ATOM_CODES).astype(np.uint8),
        bonds=ends,
        bond_codes=np.column_stack([_BOND_TYPES[kind], _BOND_STEREO[stereo], conjugated]).astype(np.uint8),
    )


def _partial_charges(mols: Sequence[Chem.Mol], atoms: list[Chem.Atom], formal: np.ndarray) -> np.ndarray:
    """One atom without Gasteiger parameters leaves its whole fragment uncharged. Formal charges stand in."""
    for mol in mols:
        rdPartialCharges.ComputeGasteigerCharges(mol)
    charges = np.fromiter(map(Chem.Atom.GetDoubleProp, atoms, repeat("_GasteigerCharge")), np.float64)
    return np.where(np.isfinite(charges), charges, formal)


def _columns(items: Sequence[Any], *getters: Callable[[Any], int]) -> list[np.ndarray]:
    return [np.fromiter(map(getter, items), np.int64, len(items)) for getter in getters]
