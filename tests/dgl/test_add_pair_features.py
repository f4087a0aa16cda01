import pytest
import torch

from graphsym import InputError, PairFeatures

dgl = pytest.importorskip("dgl")
from graphsym.dgl import AddPairFeatures  # noqa: E402


def random_graph(nodes=9, edges=30, idtype=torch.int64):
    graph = dgl.rand_graph(nodes, edges, idtype)
    graph.ndata["x"] = torch.randn(nodes, 2)
    return graph


def ends(graph, x):
    return x[torch.stack(graph.edges()).long()]


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
def test_graphs_and_batches_get_their_endpoints_features_and_stay_unchanged(idtype):
    graphs = [random_graph(nodes, edges, idtype) for nodes, edges in ((5, 12), (1, 0), (9, 30))]
    batch = dgl.batch(graphs)
    a, b = ends(batch, batch.ndata["x"])
    expected = PairFeatures().fit(a, b)(a, b)
    for training in (batch, graphs, [(graph, 0) for graph in graphs]):
        transform = dgl.Compose([AddPairFeatures().fit(training)])
        for results in (map(transform, graphs), dgl.unbatch(transform(batch))):
            assert torch.equal(torch.cat([graph.edata["edge_pair"] for graph in results]), expected)
    assert not batch.edata


@pytest.mark.parametrize("storage", ["csr", "csc"])
def test_appended_features_follow_edge_ids_in_any_storage(storage):
    graph = random_graph()
    graph.edata["edge_attr"] = torch.randn(30, 3)
    transform = AddPairFeatures(columns=1, attr_name=None).fit(graph)
    expected = torch.cat([graph.edata["edge_attr"], transform.pairs(*ends(graph, graph.ndata["x"][:, 1]))], 1)
    assert torch.equal(transform(graph.formats(storage)).edata["edge_attr"], expected)


@pytest.mark.filterwarnings("ignore:.*CPU affinity")
def test_sampled_blocks_get_the_whole_graphs_rows():
    graph = random_graph(40, 200)
    loader = dgl.dataloading.DataLoader(
        graph, torch.arange(10), dgl.dataloading.NeighborSampler([2, 3]), batch_size=5
    )
    transform = AddPairFeatures().fit(loader)
    expected = transform.pairs(*ends(graph, graph.ndata["x"]))
    blocks = [transform(block) for _, _, blocks in loader for block in blocks]
    assert len(blocks) == 4
    for block in blocks:
        assert torch.equal(block.edata["edge_pair"], expected[block.edata[dgl.EID]])


def test_heterographs_and_their_blocks_pair_the_chosen_edge_types():
    u, v, x, y = torch.randint(5, (20,)), torch.randint(8, (20,)), torch.randn(5), torch.randn(8)
    relations = {("user", "rates", "item"): (u, v), ("item", "tagged", "tag"): (v, u)}
    graph = dgl.heterograph(relations, {"user": 5, "item": 8, "tag": 5})
    graph.ndata["x"] = {"user": x, "item": y}
    transform, expected = (
        AddPairFeatures(edge_types="rates").fit(graph),
        PairFeatures().fit(x[u], y[v])(x[u], y[v]),
    )
    assert list(transform(graph).edata["edge_pair"]) == [("user", "rates", "item")]
    assert torch.equal(transform(graph).edges["rates"].data["edge_pair"], expected)
    rates = transform(dgl.to_block(graph)).edges["rates"].data
    assert torch.equal(rates["edge_pair"], expected[rates[dgl.EID]])
    with pytest.raises(InputError, match=r"'tagged'.*no node attribute 'x'"):
        AddPairFeatures().fit(graph)


def test_what_is_no_graph_is_refused():
    for use in (AddPairFeatures().fit, AddPairFeatures()):
        with pytest.raises(InputError, match="DGL graph"):
            use([torch.ones(3)])
