import contextlib
import itertools

import pytest
import torch
from rdkit import Chem
from rdkit.Chem import AllChem
from scipy.spatial.transform import Rotation
from torch_geometric.data import Batch, Data
from torch_geometric.utils import from_smiles

from graphsym import InputError, NotFittedError
from graphsym.models import PairGNN
from graphsym.transforms import AddAtomScalars

SMILES = ["C[C@H](N)C(=O)O", "O", "c1ccncc1CCl", "C/C=C/CS", "CC(=O)Nc1ccc(O)cc1"]
add_scalars = AddAtomScalars()


def bond_graph(smiles):
    return add_scalars(from_smiles(smiles))


def structure(smiles):
    mol = Chem.AddHs(Chem.MolFromSmiles(smiles))
    AllChem.EmbedMolecule(mol, randomSeed=0)
    z = torch.tensor([atom.GetAtomicNum() for atom in mol.GetAtoms()])
    return add_scalars(Data(z=z, pos=torch.tensor(mol.GetConformer().GetPositions()).float()))


def fitted(graphs, **options):
    model = PairGNN(2, 16, 2, **options).fit(graphs).eval()
    torch.nn.init.normal_(model.read_edges.weight, std=0.3)  # pair features as loud as after training
    return model


@pytest.fixture(scope="module")
def bond_graphs():
    return [bond_graph(smiles) for smiles in SMILES]


@pytest.fixture(scope="module")
def structures():
    return [structure(smiles) for smiles in SMILES]


@pytest.fixture(params=["bonds", "3d"])
def case(request, bond_graphs, structures):
    return (bond_graphs, {}) if request.param == "bonds" else (structures, {"cutoff": 4.0})


@pytest.mark.parametrize("squash", ["sigmoid", "quantile"])
def test_atom_order_changes_nothing(bond_graphs, squash):
    model = fitted(bond_graphs, squash=squash)
    for smiles, graph in zip(SMILES, bond_graphs, strict=True):
        for rewritten in Chem.MolToRandomSmilesVect(Chem.MolFromSmiles(smiles), 4, randomSeed=1):
            torch.testing.assert_close(model(bond_graph(rewritten)), model(graph))


def test_atom_order_rotation_and_translation_change_nothing_in_3d(structures):
    model = fitted(structures, cutoff=4.0)
    for seed, graph in enumerate(structures):
        order, rotation = (
            torch.randperm(graph.num_nodes),
            torch.tensor(Rotation.random(None, seed).as_matrix()).float(),
        )
        moved = add_scalars(Data(z=graph.z[order], pos=graph.pos[order] @ rotation + torch.randn(3)))
        torch.testing.assert_close(model(moved), model(graph))
        assert not torch.allclose(
            model(add_scalars(Data(z=graph.z, pos=1.1 * graph.pos))), model(graph), atol=1e-4
        )


def test_neighbours_in_a_batch_change_nothing(case):
    graphs, options = case
    model = fitted(graphs, **options).train()
    empty = graphs[0].subgraph(torch.empty(0, dtype=torch.long))
    together = model(Batch.from_data_list([*graphs, empty]))
    assert together.shape == (len(graphs) + 1, 2)
    torch.testing.assert_close(together[:-1], torch.cat([model(graph) for graph in graphs]))


def test_the_output_is_continuous_at_the_cutoff(structures):
    model = fitted(structures, cutoff=4.0)
    inside, outside = (
        Data(z=torch.tensor([6, 8]), pos=torch.tensor([[0, 0, 0], [0, 0, d]])) for d in (3.9999, 4.0001)
    )
    torch.testing.assert_close(model(add_scalars(inside)), model(add_scalars(outside)))


def test_every_combination_of_ideas_trains_all_its_weights(case):
    graphs, options = case
    for pairs, scalars, spherical in itertools.product([False, True], repeat=3):
        model = fitted(graphs, pair_features=pairs, node_scalars=scalars, spherical=spherical, **options)
        batch = Batch.from_data_list(graphs)
        output = model(batch)
        output.sum().backward()
        assert all(weight.grad.abs().sum() > 0 for weight in model.parameters())
        assert torch.allclose(model.elements(torch.tensor(6)).norm(), torch.tensor(1.0)) == spherical
        batch.atom_scalars = batch.atom_scalars + 0.1
        assert torch.equal(model(batch), output) == (not pairs and not scalars)


def test_the_penalty_acts_on_seen_elements_only(bond_graphs):
    model = fitted(bond_graphs)
    with torch.no_grad():
        model.elements.weight[[7, 26, 27]] = model.elements.weight[6] + 0.1 * torch.randn(3, 16)
    model.penalty().backward()
    touched = set(model.elements.weight.grad.any(1).nonzero().flatten().tolist())
    assert {6, 7} <= touched <= {6, 7, 8, 16, 17}
    assert fitted(bond_graphs, penalty_weight=0).penalty() == 0


def test_state_loads_into_an_unfitted_model(case):
    graphs, options = case
    model, new = fitted(graphs, **options), PairGNN(2, 16, 2, **options)
    with pytest.raises(NotFittedError):
        new(graphs[0])
    new.load_state_dict(model.state_dict())
    assert torch.equal(new(graphs[0]), model(graphs[0]))


def test_a_prepared_step_compiles_whole_and_equals_the_fused_one(case):
    graphs, options = case
    model = fitted(graphs, **options)
    batch = model.prepare(Batch.from_data_list(graphs))
    results = []
    for network in (model, torch.compile(model, fullgraph=True, backend="eager")):
        output = network(batch)
        results.append((output, torch.autograd.grad(output.square().sum(), list(model.parameters()))))
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


def test_a_prepared_step_reads_no_value_back_from_the_device(case, monkeypatch):
    """Tensors on the meta device have no values, so anything that would wait for a GPU fails."""
    graphs, options = case
    model = fitted(graphs, **options).train().to("meta")
    monkeypatch.setattr(
        torch, "autocast", lambda *_, **__: contextlib.nullcontext()
    )  # it knows no such device
    (model(model.prepare(Batch.from_data_list(graphs))).sum() + model.penalty(0.5)).backward()
    assert all(weight.grad.is_meta for weight in model.parameters())


@pytest.mark.cuda
def test_cuda_equals_cpu(case):
    graphs, options = case
    model, batch = fitted(graphs, **options), Batch.from_data_list(graphs)
    expected = model(batch)
    torch.testing.assert_close(model.cuda()(batch.cuda()).cpu(), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda g: {"atom_scalars": None}, "AddAtomScalars"),
        (lambda g: {"atom_scalars": g.atom_scalars[:, :2]}, r"shape \[6, 4\]"),
        (lambda g: {"atom_scalars": g.atom_scalars / 0}, "finite"),
        (lambda g: {"x": g.x.float()}, "integer codes"),
        (lambda g: {"x": g.x + 50}, "unknown category"),
        (lambda g: {"edge_index": g.edge_index[:, 1:]}, "both directions"),
        (lambda g: {"edge_index": g.edge_index + 1}, "out of range"),
    ],
)
def test_bad_input_names_its_cause(bond_graphs, change, cause):
    with pytest.raises(InputError, match=cause):
        fitted(bond_graphs)(bond_graphs[0].clone().update(change(bond_graphs[0])))


def test_a_new_smiles_gives_what_ogbs_graph_gives(esol):
    chosen = [
        graph for index, graph in enumerate(esol) if index < 40 or "/" in graph.smiles or "#" in graph.smiles
    ]
    model = fitted(chosen)
    rebuilt = [bond_graph(graph.smiles) for graph in chosen]
    torch.testing.assert_close(model(Batch.from_data_list(rebuilt)), model(Batch.from_data_list(chosen)))


def test_state_does_not_load_under_another_cutoff_or_table(structures):
    with pytest.raises(InputError, match="cutoff and spherical"):
        PairGNN(2, 16, 2, cutoff=3.0, spherical=False).load_state_dict(
            fitted(structures, cutoff=4.0).state_dict()
        )


def test_a_gradient_in_the_positions_is_whole_or_refused(structures):
    model, water = fitted(structures, cutoff=4.0), structures[1].clone()
    water.pos.requires_grad_()
    with pytest.raises(InputError, match="AddAtomScalars after"):
        model(water)
    (gradient,) = torch.autograd.grad(model(add_scalars(water)).sum(), water.pos)
    step = 0.01 * gradient / gradient.norm()
    ahead, behind = (model(add_scalars(Data(z=water.z, pos=water.pos + s))).sum() for s in (step, -step))
    assert ((ahead - behind) / 0.02).item() == pytest.approx(gradient.norm().item(), rel=0.02)
