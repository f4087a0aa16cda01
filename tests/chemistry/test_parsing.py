import numpy as np
import pandas as pd
import pytest
from rdkit import Chem

from graphsym import InputError
from graphsym.chemistry import geometry
from graphsym.chemistry.molecule import molecule_arrays
from graphsym.chemistry.parsing import MAX_ATOMS, parse_mol_block, parse_smiles


def signature(mol):
    arrays = molecule_arrays([mol])
    atoms = np.column_stack([arrays.z, arrays.atom_codes]).tolist()
    ends = [sorted([atoms[i], atoms[j]]) for i, j in arrays.bonds]
    bonds = sorted(zip(ends, arrays.bond_codes.tolist(), strict=True))
    return sorted(atoms), bonds, np.sort(arrays.scalars, axis=0).ravel().tolist()


@pytest.mark.parametrize("name", ["bace", "bbbp", "tox21"])
def test_features_do_not_depend_on_how_a_molecule_is_written(name, data_folder):
    rng = np.random.default_rng(0)
    for smiles in pd.read_csv(data_folder / "molecules" / f"{name}.csv")["smiles"].sample(50, random_state=0):
        *codes, scalars = signature(parse_smiles(smiles))
        mol = Chem.MolFromSmiles(smiles)
        mol = Chem.RenumberAtoms(mol, rng.permutation(mol.GetNumAtoms()).tolist())
        for rewritten in (
            parse_smiles(Chem.MolToSmiles(mol, canonical=False, kekuleSmiles=True)),
            parse_smiles(Chem.MolToSmiles(Chem.AddHs(mol), canonical=False)),
            parse_mol_block(Chem.MolToMolBlock(mol)),
        ):
            assert signature(rewritten) == (*codes, pytest.approx(scalars, abs=1e-6)), smiles


@pytest.mark.parametrize("smiles", ["*" * 2001, ".".join(["[H+]"] * 2001), "C([2H])([2H])" * 667], ids=len)
def test_every_kind_of_atom_counts_towards_the_limit(smiles):
    with pytest.raises(InputError, match="2,001 atoms"):
        parse_smiles(smiles)


def test_a_search_pattern_is_not_taken_for_a_molecule():
    for pattern in ("C[N,O]", "C~C"):
        with pytest.raises(InputError, match="search pattern"):
            parse_mol_block(Chem.MolToMolBlock(Chem.MolFromSmarts(pattern)))
    assert Chem.MolToSmiles(parse_mol_block(Chem.MolToMolBlock(Chem.MolFromSmiles("*C")))) == "*C"


def test_any_structure_that_is_read_fits_the_3d_network():
    assert MAX_ATOMS <= geometry.MAX_ATOMS
