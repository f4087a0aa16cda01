import pytest
import torch
from rdkit import Chem
from rdkit.Chem import AllChem
from torch_geometric.data import Batch, Data
from torch_geometric.utils import from_smiles

from graphsym import PairFeatures
from graphsym.benchmarks.control_network import ControlGNN
from graphsym.benchmarks.controls import ARMS, OURS
from graphsym.benchmarks.pair_inputs import PAIR_INPUTS, AsProposed, Monomials
from graphsym.models import PairGNN
from graphsym.training.property import count_parameters
from graphsym.transforms import AddAtomScalars

SMILES = ["C[C@H](N)C(=O)O", "c1ccncc1CCl", "C/C=C/CS", "CC(=O)Nc1ccc(O)cc1"]


def graph_of(smiles, is_3d):
    if not is_3d:
        return AddAtomScalars()(from_smiles(smiles))
    mol = Chem.AddHs(Chem.MolFromSmiles(smiles))
    AllChem.EmbedMolecule(mol, randomSeed=0)
    z = torch.tensor([atom.GetAtomicNum() for atom in mol.GetAtoms()])
    return AddAtomScalars()(Data(z=z, pos=torch.tensor(mol.GetConformer().GetPositions()).float()))


@pytest.fixture(scope="module", params=[{}, {"cutoff": 5.0, "depth": 4, "edge_width": 16}])
def case(request):
    return [graph_of(smiles, bool(request.param)) for smiles in SMILES], request.param


def build(network_class, case, **arguments):
    graphs, options = case
    torch.manual_seed(0)
    model = network_class(1, **arguments, **options)
    return model.fit([model.prepare(Batch.from_data_list(graphs))])


def test_our_arm_is_the_default_network(case):
    batch = Batch.from_data_list(case[0])
    assert torch.equal(build(ControlGNN, case, arm=OURS)(batch), build(PairGNN, case)(batch))


@pytest.mark.parametrize("arm", ARMS)
def test_each_arm_has_the_defaults_size_uses_all_of_it_and_ignores_atom_order(case, arm):
    model, graph = build(ControlGNN, case, arm=arm), case[0][3]
    assert count_parameters(model) == pytest.approx(count_parameters(build(PairGNN, case)), rel=0.002)
    torch.nn.init.normal_(model.read_edges.weight, std=0.3)
    model(Batch.from_data_list(case[0])).sum().backward()
    assert all(weight.grad.any() for weight in model.parameters())
    shuffled = graph.subgraph(torch.randperm(graph.num_nodes)) if graph.edge_index is not None else None
    if shuffled is None:
        order = torch.randperm(graph.num_nodes)
        shuffled = Data(z=graph.z[order], pos=graph.pos[order], atom_scalars=graph.atom_scalars[order])
    torch.testing.assert_close(model(shuffled), model(graph))


def test_no_two_arms_are_the_same(case):
    batch = Batch.from_data_list(case[0])
    models = [build(ControlGNN, case, arm=arm) for arm in ARMS]
    assert len({(model(batch).sum().item(), model.penalty_weight) for model in models}) == len(ARMS)


@pytest.mark.parametrize("name", PAIR_INPUTS)
def test_inputs_say_truly_how_wide_and_whether_symmetric_they_are(name):
    a, b = torch.randn(2, 100, 3)
    inputs = PAIR_INPUTS[name]().fit(a, b)
    assert inputs(a, b).shape == (100, 3 * inputs.channels)
    assert torch.equal(inputs(a, b), inputs(b, a)) == inputs.is_symmetric


def test_the_monomials_span_our_features():
    a, b = torch.randn(2, 200, 1, dtype=torch.float64)
    terms = torch.cat([torch.ones_like(a), Monomials()(a, b)], dim=1)
    ours = PairFeatures(squash="sigmoid").assume_standard(1)(a, b)
    torch.testing.assert_close(terms @ torch.linalg.lstsq(terms, ours).solution, ours)


def test_the_proposals_features_are_white_where_its_ridge_is_negligible():
    a, b = torch.randn(2, 5000, 1, dtype=torch.float64)
    features = AsProposed(degree=2).fit(a, b)(a, b)
    torch.testing.assert_close(features.T @ features / 5000, torch.eye(4).double(), atol=0.01, rtol=0)
