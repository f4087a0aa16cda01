import numpy as np
from rdkit import Chem

from graphsym.chemistry.molecule import molecule_arrays


def test_codes_equal_ogbs_own(esol):
    for graph in esol[:300]:
        ours = molecule_arrays([Chem.MolFromSmiles(graph.smiles)])
        assert np.array_equal(ours.atom_codes[:, 1:], graph.x[:, 2:])
        assert np.array_equal(ours.bonds.T, graph.edge_index[:, ::2])
        assert np.array_equal(ours.bond_codes, graph.edge_attr[::2])


def test_chirality_is_the_cip_label():
    labels = [
        molecule_arrays([Chem.MolFromSmiles(s)]).atom_codes[1, 0]
        for s in ("C[C@H](N)O", "N[C@@H](C)O", "N[C@H](C)O")
    ]
    assert labels[0] == labels[1] != labels[2]
