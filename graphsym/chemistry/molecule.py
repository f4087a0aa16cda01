"""One RDKit molecule as arrays."""

from typing import NamedTuple

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import rdMolDescriptors, rdPartialCharges

from graphsym.chemistry.elements import ELECTRONEGATIVITY
from graphsym.errors import InputError

BOND_GRAPH_SCALARS = ("charge", "logp", "refractivity", "electronegativity")

_CIP_LABELS = {"R": 1, "S": 2}
_HYBRIDISATIONS = {
    Chem.HybridizationType.names[n]: i for i, n in enumerate(("SP", "SP2", "SP3", "SP3D", "SP3D2"))
}
_BOND_TYPES = {Chem.BondType.names[n]: i for i, n in enumerate(("SINGLE", "DOUBLE", "TRIPLE", "AROMATIC"))}
_BOND_STEREO = {Chem.BondStereo.STEREOZ: 1, Chem.BondStereo.STEREOE: 2}
_LARGEST_ATOM_CODES = np.array([2, 11, 11, 9, 5, 5, 1, 1])


class MoleculeGraph(NamedTuple):
    """The fields are those of `MoleculeBatch`."""

    z: np.ndarray
    scalars: np.ndarray
    atom_codes: np.ndarray
    bonds: np.ndarray
    bond_codes: np.ndarray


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
    """`BOND_GRAPH_SCALARS`: Gasteiger charge, Crippen's two contributions and Pauling electronegativity.

    One atom without Gasteiger parameters leaves its whole fragment without charges. Formal charges stand in.
    """
    rdPartialCharges.ComputeGasteigerCharges(mol)
    scalars = np.empty((len(atoms), len(BOND_GRAPH_SCALARS)))
    scalars[:, 0] = [atom.GetDoubleProp("_GasteigerCharge") for atom in atoms]
    scalars[:, 1:3] = np.reshape(rdMolDescriptors._CalcCrippenContribs(mol, True), (-1, 2))
    scalars[:, 3] = ELECTRONEGATIVITY[[atom.GetAtomicNum() for atom in atoms]]
    for index in np.flatnonzero(~np.isfinite(scalars[:, 0])):
        scalars[index, 0] = atoms[index].GetFormalCharge()
    return scalars.astype(np.float32)


def cip_code(atom: Chem.Atom) -> int:
    """0, 1 for R or 2 for S. RDKit's chiral tag would depend on the order of the atoms."""
    return _CIP_LABELS.get(atom.GetProp("_CIPCode"), 0) if atom.HasProp("_CIPCode") else 0


def molecule_graph(mol: Chem.Mol) -> MoleculeGraph:
    atoms = atoms_of(mol)
    atom_codes = [
        (
            cip_code(atom),
            atom.GetTotalDegree(),
            atom.GetFormalCharge() + 5,
            atom.GetTotalNumHs(),
            atom.GetNumRadicalElectrons(),
            _HYBRIDISATIONS.get(atom.GetHybridization(), 5),
            atom.GetIsAromatic(),
            atom.IsInRing(),
        )
        for atom in atoms
    ]
    bond_rows = [
        (
            bond.GetBeginAtomIdx(),
            bond.GetEndAtomIdx(),
            _BOND_TYPES.get(bond.GetBondType(), 4),
            _BOND_STEREO.get(bond.GetStereo(), 0),
            bond.GetIsConjugated(),
        )
        for bond in map(mol.GetBondWithIdx, range(mol.GetNumBonds()))
    ]
    bonds = np.array(bond_rows, dtype=np.int64).reshape(-1, 5)
    return MoleculeGraph(
        z=np.array([atom.GetAtomicNum() for atom in atoms], dtype=np.int64),
        scalars=atom_scalars(mol, atoms),
        atom_codes=np.reshape(atom_codes, (-1, 8)).clip(0, _LARGEST_ATOM_CODES).astype(np.uint8),
        bonds=bonds[:, :2],
        bond_codes=bonds[:, 2:].astype(np.uint8),
    )
