import networkx as nx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem

from graphsym import InputError
from graphsym.chemistry.rings import RING_SIZES, ring_codes


def sizes(bonds, atoms):
    codes = ring_codes(torch.tensor(bonds, dtype=torch.long).view(-1, 2).T, atoms)
    return [RING_SIZES[code - 1] if code else 0 for code in codes.tolist()]


@pytest.mark.parametrize(
    "smiles", ["O", "CCO", "C1CC1C1CCC1", "c1ccc2[nH]ccc2c1", "C12C3C4C1C5C2C3C45", "C1CCCCCCC1.C1CCCCCCCC1"]
)
def test_they_are_rdkits_smallest_rings(smiles):
    mol = Chem.MolFromSmiles(smiles)
    bonds = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in mol.GetBonds()]
    smallest = map(mol.GetRingInfo().MinBondRingSize, range(len(bonds)))
    assert sizes(bonds, mol.GetNumAtoms()) == [size if size in RING_SIZES else 0 for size in smallest]


@given(st.integers(0, 30), st.integers(0, 1000))
def test_they_are_shortest_detours_in_any_graph(edges, seed):
    graph, expected = nx.gnm_random_graph(20, edges, seed), []
    for edge in graph.edges:
        rest = nx.restricted_view(graph, [], [edge])
        size = 1 + nx.shortest_path_length(rest, *edge) if nx.has_path(rest, *edge) else 0
        expected.append(size if size in RING_SIZES else 0)
    assert sizes(list(graph.edges), 20) == expected


def test_a_bond_to_a_missing_atom_is_refused():
    with pytest.raises(InputError, match="out of range"):
        sizes([(0, 2)], 2)
