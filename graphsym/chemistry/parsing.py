"""A user's SMILES or mol block as an RDKit molecule that does not depend on how it was written."""

import json
import re
from collections.abc import Callable

from rdkit import Chem, rdBase
from rdkit.Chem import rdqueries

from graphsym.chemistry import MAX_ATOMS
from graphsym.errors import InputError

_MAX_RINGS = 200  # ring perception takes minutes on a dense graph far smaller than MAX_ATOMS
_MAX_SMILES_LENGTH = 50 * MAX_ATOMS
_MAX_BLOCK_LENGTH = 1000 * MAX_ATOMS
_SURELY_SMALL = 2 * _MAX_RINGS
_SMILES = re.compile(r"[!-~]+( +\|[^|]*\|)?")
_HYDROGEN_OR_MAP = re.compile(r"\[H[\]:]|\[#1\]|:\d+\]")

_PLAIN_HYDROGEN = rdqueries.AtomNumEqualsQueryAtom(1)
_PLAIN_HYDROGEN.ExpandQuery(rdqueries.IsotopeEqualsQueryAtom(0))
_UNCHECKED = Chem.SmilesParserParams()
_UNCHECKED.sanitize = _UNCHECKED.removeHs = _UNCHECKED.parseName = False
_ALL_PLAIN_HYDROGENS = Chem.RemoveHsParameters()
_ALL_PLAIN_HYDROGENS.removeDefiningBondStereo = True


def parse_smiles(text: str) -> Chem.Mol:
    text = text.strip()
    if not text:
        raise InputError("the SMILES is blank")
    if len(text) > _MAX_SMILES_LENGTH:
        raise InputError(f"the SMILES has {len(text):,} characters; the limit is {MAX_ATOMS:,} atoms")
    if not _SMILES.fullmatch(text):  # RDKit would read up to the space or character, and drop the rest
        has_space = len(text.split()) > 1
        raise InputError(f"the SMILES has {'text after a space' if has_space else 'a foreign character'}")
    with rdBase.BlockLogs():
        if len(text) > _SURELY_SMALL:
            _check_size(_unchecked_smiles(text))
        mol = _checked(Chem.MolFromSmiles(text), lambda: _unchecked_smiles(text))
        return _rewritten(mol) if _HYDROGEN_OR_MAP.search(text) or " " in text else mol


def parse_mol_block(block: str, with_positions: bool = False) -> Chem.Mol:
    if len(block) > _MAX_BLOCK_LENGTH:
        raise InputError(f"the structure has {len(block):,} characters; the limit is {MAX_ATOMS:,} atoms")
    with rdBase.BlockLogs():
        unchecked = Chem.MolFromMolBlock(block, sanitize=False, removeHs=False)
        if unchecked is None or not unchecked.GetNumAtoms():
            raise InputError("the record holds no readable structure")
        _check_size(unchecked)
        mol = _checked(Chem.MolFromMolBlock(block), lambda: unchecked)
        if with_positions and not mol.GetConformer().Is3D():
            raise InputError("the structure is a 2D drawing, without 3D coordinates")
        return _rewritten(mol, with_positions)


def is_smiles(text: str) -> bool:
    try:
        parse_smiles(text)
    except InputError:
        return False
    return True


def _unchecked_smiles(text: str) -> Chem.Mol:
    mol = Chem.MolFromSmiles(text, _UNCHECKED)
    if mol is None:
        raise InputError("the SMILES is not valid")
    return mol


def _checked(mol: Chem.Mol | None, unchecked: Callable[[], Chem.Mol]) -> Chem.Mol:
    if mol is None:
        problems = Chem.DetectChemistryProblems(unchecked())
        raise InputError(f"RDKit rejects the molecule{f': {problems[0].Message()}' if problems else ''}")
    # A lone attachment point, `*` or R, is a query in a mol block but an atom like any other here.
    if mol.HasQuery() and (
        any(bond.HasQuery() for bond in mol.GetBonds())
        or any(atom.HasQuery() and atom.GetAtomicNum() for atom in mol.GetAtoms())
    ):
        raise InputError("the structure is a search pattern, not one molecule")
    return mol


def _check_size(mol: Chem.Mol) -> None:
    fragments = len(Chem.GetMolFrags(mol))
    _check_atoms(max(fragments, mol.GetNumAtoms() - len(mol.GetAtomsMatchingQuery(_PLAIN_HYDROGEN))))
    rings = mol.GetNumBonds() - mol.GetNumAtoms() + fragments
    if rings > _MAX_RINGS:
        raise InputError(f"the molecule has {rings:,} rings; the limit is {_MAX_RINGS}")


def _check_atoms(count: int) -> None:
    if count > MAX_ATOMS:
        raise InputError(f"the molecule has {count:,} atoms; the limit is {MAX_ATOMS:,}")


def _rewritten(mol: Chem.Mol, with_positions: bool = False) -> Chem.Mol:
    """The molecule as its plain SMILES reads: map numbers and drawn hydrogens sway stereo and charges."""
    for atom in mol.GetAtomsMatchingQuery(rdqueries.HasPropQueryAtom("molAtomMapNumber")):
        atom.SetAtomMapNum(0)
    mol = Chem.RemoveHs(mol, _ALL_PLAIN_HYDROGENS)
    _check_atoms(mol.GetNumAtoms())
    smiles = Chem.MolToSmiles(mol, canonical=False)
    plain = _checked(Chem.MolFromSmiles(smiles), lambda: _unchecked_smiles(smiles))
    if with_positions:
        order = json.loads(mol.GetProp("_smilesAtomOutputOrder").replace(",]", "]"))
        positions = mol.GetConformer().GetPositions()[order]
        conformer = Chem.Conformer(len(order))
        # Centred while still in float64, since the network's float32 would blur far-off coordinates.
        for index, position in enumerate((positions - positions.mean(0)).tolist()):
            conformer.SetAtomPosition(index, position)
        plain.AddConformer(conformer)
    return plain
