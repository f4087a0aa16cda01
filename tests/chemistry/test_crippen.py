import numpy as np
import pandas as pd
import pytest
from rdkit import Chem
from rdkit.Chem.rdMolDescriptors import _CalcCrippenContribs

from graphsym.chemistry.molecule import molecule_arrays, parse_leniently


@pytest.mark.parametrize("with_hydrogens", [False, True])
def test_remembered_types_equal_rdkits(data_folder, with_hydrogens):
    smiles = pd.read_csv(data_folder / "ogb/ogbg_molhiv/mapping/mol.csv.gz")["smiles"]
    mols = [parse_leniently(text) for text in smiles[:: 150 if with_hydrogens else 40]]
    mols = list(map(Chem.AddHs, mols)) if with_hydrogens else mols
    expected = np.concatenate([_CalcCrippenContribs(mol) for mol in mols], dtype=np.float32)
    np.testing.assert_array_equal(molecule_arrays(mols).scalars[:, 1:], expected)


def test_a_long_chain_is_typed_like_a_short_one():
    long, short = (Chem.MolFromSmiles("F" + "C(F)(F)" * units + "F") for units in (300, 5))
    types = np.unique(np.float32(_CalcCrippenContribs(short)), axis=0)
    np.testing.assert_array_equal(np.unique(molecule_arrays([long]).scalars[:, 1:], axis=0), types)
