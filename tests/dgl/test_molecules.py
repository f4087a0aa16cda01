import pytest
import torch

dgl = pytest.importorskip("dgl")
from graphsym.dgl import AddPairFeatures, MoleculeGraphs, PairAttentionConv, PairConv  # noqa: E402


def test_graphs_equal_ogbs_own_even_with_one_atom(esol):
    from ogb.utils import smiles2graph

    graphs, atoms = MoleculeGraphs(esol), esol.problem.molecules.atom_offsets.diff()
    assert atoms.min() == 1
    for index in (0, int(atoms.argmin()), int((atoms == 2).nonzero()[0])):
        (graph, label), expected = graphs[index], smiles2graph(esol[index].smiles)
        assert torch.stack(graph.edges()).tolist() == expected["edge_index"].tolist()
        assert graph.ndata["x"][:, 0].tolist() == expected["node_feat"][:, 0].tolist()
        assert graph.edata["edge_attr"][:, 0].tolist() == expected["edge_feat"][:, 0].tolist()
        assert set(graph.ndata) == {"x", "z", "atom_scalars", "cip_label"}
        assert torch.equal(label, esol.problem.labels[index])


def test_a_dgl_model_learns_solubility(esol):
    molecules, split = MoleculeGraphs(esol), esol.get_idx_split()
    molecules.transform = transform = AddPairFeatures("atom_scalars").fit(molecules[split["train"][::4]])
    train, test = (
        list(dgl.dataloading.GraphDataLoader(molecules[split[name]], batch_size=64, shuffle=True))
        for name in ("train", "test")
    )
    sizes = (32, 32, transform.out_channels, 3)
    modules = torch.nn.Embedding(119, 32), PairConv(*sizes), PairAttentionConv(*sizes), torch.nn.Linear(32, 1)
    embed, *convs, head = modules

    def errors(graph, labels):
        h = embed(graph.ndata["z"])
        for conv in convs:
            h = conv(graph, h, graph.edata["edge_pair"], graph.edata["edge_attr"]).relu()
        return dgl.ops.segment_reduce(graph.batch_num_nodes(), head(h)) / 4 - labels

    optimiser = torch.optim.Adam(torch.nn.ModuleList(modules).parameters(), 3e-3)
    for batch in train * 6:
        optimiser.zero_grad()
        errors(*batch).square().mean().backward()
        optimiser.step()
    rmse = torch.cat([errors(*batch) for batch in test]).square().mean().sqrt().item()
    labels = esol.problem.labels
    constant = (labels[split["test"]] - labels[split["train"]].mean()).square().mean().sqrt().item()
    assert rmse < 0.65 * constant
