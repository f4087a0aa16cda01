import shutil

import pandas as pd
import pytest
import torch
from rdkit import Chem
from rdkit.Chem import AllChem
from torch_geometric import datasets
from torch_geometric.data import Batch, Data
from torch_geometric.utils import from_smiles

from graphsym import InputError
from graphsym.transforms import AddAtomScalars, AddPairFeatures


def gasteiger(mol):
    AllChem.ComputeGasteigerCharges(mol)
    return torch.tensor([atom.GetDoubleProp("_GasteigerCharge") for atom in mol.GetAtoms()])


def renumbered(graph, order):
    return Data(x=graph.x[order], edge_index=order.argsort()[graph.edge_index], smiles=graph.smiles)


@pytest.mark.parametrize("with_hydrogen", [False, True])
@pytest.mark.parametrize("smiles", ["CC(=O)O", "Nc1ccc(Cl)cn1", "[2H]OC=C"])
def test_charges_follow_the_graphs_atom_order(smiles, with_hydrogen):
    mol = Chem.MolFromSmiles(smiles)
    expected = gasteiger(Chem.AddHs(mol) if with_hydrogen else mol)
    graph = from_smiles(smiles, with_hydrogen)
    for order in (torch.arange(graph.num_nodes), *(torch.randperm(graph.num_nodes) for _ in range(5))):
        result = AddAtomScalars()(renumbered(graph, order))
        torch.testing.assert_close(result.atom_scalars[:, 0], expected[order])
        assert torch.equal(result.z, graph.x[order, 0])


@pytest.mark.parametrize("smiles", ["C[Se]C", "C[Hg]Cl", "[Na+].[Cl-]", "*CO", "[He]", "[Og]"])
def test_atoms_without_gasteiger_parameters_get_finite_scalars(smiles):
    assert AddAtomScalars()(from_smiles(smiles)).atom_scalars.isfinite().all()


def test_pygs_qm9_whose_smiles_are_in_another_order(data_folder, tmp_path):
    shutil.copytree(data_folder / "qm9" / "raw", tmp_path / "raw")
    dataset = datasets.QM9(tmp_path, transform=AddAtomScalars())
    structures = Chem.SDMolSupplier(str(tmp_path / "raw" / "gdb9.sdf"), removeHs=False)
    for graph, mol in zip(dataset, structures, strict=True):
        torch.testing.assert_close(graph.atom_scalars[:, 0], gasteiger(mol))
    dataset.transform = None  # its `x` has constant columns
    assert AddPairFeatures().fit(dataset).apply_to(dataset).edge_pair.isfinite().all()


def test_pygs_molecule_net(data_folder, tmp_path):
    table = pd.read_csv(data_folder / "molecules" / "freesolv.csv").head(60)
    (tmp_path / "freesolv" / "raw").mkdir(parents=True)
    table[["smiles", "y"]].to_csv(tmp_path / "freesolv" / "raw" / "SAMPL.csv")
    for graph in datasets.MoleculeNet(tmp_path, "FreeSolv", pre_transform=AddAtomScalars()):
        torch.testing.assert_close(graph.atom_scalars[:, 0], gasteiger(Chem.MolFromSmiles(graph.smiles)))


def test_ogbs_codes_count_elements_from_zero(esol):
    for graph in esol[:40]:
        result = AddAtomScalars()(Data(x=graph.x, edge_index=graph.edge_index, smiles=graph.smiles))
        assert torch.equal(result.z, graph.z)
        assert torch.equal(result.atom_scalars, graph.atom_scalars)


def test_geometry_and_element_scalars():
    bond = sum(map(Chem.GetPeriodicTable().GetRcovalent, (1, 9)))
    fluoride = Data(z=torch.tensor([1, 9]), pos=torch.tensor([[0, 0, 0], [0, bond, 0]]))
    expected = torch.tensor([[2.2, 1.78, 1], [3.98, -1.78, 1]])
    torch.testing.assert_close(AddAtomScalars()(fluoride).atom_scalars, expected)
    elements = AddAtomScalars()(Data(z=torch.tensor([17, 35, 53, 79, 92, 118]))).atom_scalars
    assert elements[:, 0].tolist() == pytest.approx([3.16, 2.96, 2.66, 2.54, 1.38, 1.5])


@pytest.mark.parametrize("source", ["smiles", "geometry"])
def test_a_batch_equals_its_graphs(source):
    graphs = [from_smiles(smiles) for smiles in ("CCO", "O", "c1ccccc1F")]
    for graph in graphs if source == "geometry" else []:
        graph.z, graph.pos = graph.x[:, 0], torch.randn(graph.num_nodes, 3)
    transform = AddAtomScalars(source=source)
    for separated, graph in zip(transform(Batch.from_data_list(graphs)).to_data_list(), graphs, strict=True):
        torch.testing.assert_close(separated.atom_scalars, transform(graph).atom_scalars)


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (from_smiles("not a molecule"), "not valid SMILES"),
        (from_smiles("CCO").update({"smiles": "CCCC"}), "3 nodes"),
        (from_smiles("CCO").update({"smiles": "COC"}), "not those of 'COC'"),
        (from_smiles("CCO").update({"smiles": "CCN"}), "not those of 'CCN'"),
        (
            Data(z=torch.tensor([8, 6, 8]), edge_index=torch.tensor([[0, 1], [1, 2]]), smiles="C(=O)O"),
            "ambiguous",
        ),
        (Data(z=torch.tensor([119])), "0 to 118"),
        (Data(z=torch.tensor([1]), pos=torch.full((1, 3), torch.nan)), "finite"),
        (Data(x=torch.ones(2, 1)), "need smiles"),
    ],
)
def test_bad_input_names_its_cause(graph, cause):
    with pytest.raises(InputError, match=cause):
        AddAtomScalars()(graph)


@pytest.mark.parametrize("smiles", ["CC(=O)[O-]", "[Fe+2].[Fe+3].CO", "C[C@H](N)c1ccccc1[N+](=O)[O-]"])
def test_charged_atoms_and_chirality_follow_the_atom_order(smiles):
    graph = from_smiles(smiles)
    expected, order = AddAtomScalars()(graph), torch.arange(graph.num_nodes).roll(1)
    result = AddAtomScalars()(renumbered(graph, order))
    torch.testing.assert_close(result.atom_scalars, expected.atom_scalars[order])
    assert torch.equal(result.cip_label, expected.cip_label[order])
    assert result.cip_label.any() == ("@" in smiles)
