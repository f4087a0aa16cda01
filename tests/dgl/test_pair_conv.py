import pytest
import torch
from torch_geometric.data import Batch

import graphsym
from graphsym import InputError, PairFeatures

dgl = pytest.importorskip("dgl")
import graphsym.dgl  # noqa: E402

LAYERS = [("PairConv", {}), ("PairConv", {"aggr": "mean"}), ("PairAttentionConv", {"heads": 2})]


@pytest.fixture(params=LAYERS, ids=["sum", "mean", "attention"])
def twins(request):
    name, options = request.param

    def build(*sizes, **more):
        pyg, ours = (
            getattr(side, name)(*sizes, **options, **more) for side in (graphsym.models, graphsym.dgl)
        )
        ours.load_state_dict(pyg.state_dict())
        return pyg, ours

    return build


@pytest.fixture
def pairs():
    return PairFeatures(2, squash="sigmoid").assume_standard(1)


def random_graph(nodes, edges):
    return dgl.graph(tuple(torch.randint(nodes - 1, (2, edges))), num_nodes=nodes)


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
def test_pyg_and_dgl_agree_on_real_molecules(esol, twins, idtype):
    transform = graphsym.transforms.AddPairFeatures("atom_scalars").fit(esol[:500])
    moved = graphsym.dgl.AddPairFeatures("atom_scalars")
    moved.load_state_dict(transform.state_dict())
    data = transform(Batch.from_data_list(esol[900:964]))
    graph = moved(dgl.batch([g.astype(idtype) for g, _ in graphsym.dgl.MoleculeGraphs(esol)[900:964]]))
    pyg, ours = twins(16, 32, transform.out_channels, 3)
    x = torch.randn(data.num_nodes, 16, requires_grad=True)
    results = []
    for conv, inputs in (
        (pyg, (x, data.edge_index, data.edge_pair, data.edge_attr)),
        (ours, (graph, x, graph.edata["edge_pair"], graph.edata["edge_attr"])),
    ):
        out = conv(*inputs)
        gradients = torch.autograd.grad(out.square().sum(), [x, *conv.parameters()])
        results.append([out, *gradients])
    # Each tensor against its largest entry, so that neither small nor large gradients pass by their size.
    error = max(
        float((a - b).detach().abs().max() / b.detach().abs().max()) for a, b in zip(*results, strict=True)
    )
    assert error < 1e-5
    torch.testing.assert_close(results[0][0], results[1][0], atol=1e-5, rtol=0)


@pytest.mark.parametrize("edges", [0, 90])
def test_graphs_and_blocks_equal_pyg_on_the_whole_graph(twins, pairs, edges):
    (pyg, ours), graph, x = twins(3, 4, pairs=pairs), random_graph(30, edges), torch.randn(30, 3)
    expected = pyg(x, torch.stack(graph.edges()), node_values=x[:, 0])
    torch.testing.assert_close(ours(graph, x, node_values=x[:, 0]), expected)
    seeds = torch.tensor([7, 29, 2])
    block = dgl.to_block(dgl.in_subgraph(graph, seeds), seeds)
    inputs = x[block.srcdata[dgl.NID]]
    out = ours(block, inputs, node_values=inputs[:, 0])
    torch.testing.assert_close(out, expected[seeds])
    torch.testing.assert_close(
        *(
            torch.autograd.grad(y.sum(), c.core.message.weight)
            for y, c in ((out, ours), (expected[seeds], pyg))
        )
    )


def test_hetero_graph_conv_equals_pyg_on_each_relation(twins, pairs):
    u, v = torch.randint(5, (20,)), torch.randint(8, (20,))
    graph = dgl.heterograph({("a", "ab", "b"): (u, v), ("b", "bb", "b"): (v, u)}, {"a": 5, "b": 8})
    x, values = {"a": torch.randn(5, 3), "b": torch.randn(8, 2)}, {"a": torch.randn(5), "b": torch.randn(8)}
    layers, arguments, expected = {}, {}, 0
    for source, name, target in graph.canonical_etypes:
        pyg, layers[name] = twins((x[source].shape[1], 2), 4, pairs=pairs)
        arguments[name] = {"node_values": (values[source], values[target])}
        expected += pyg((x[source], x[target]), torch.stack(graph.edges(etype=name)), **arguments[name])
    torch.testing.assert_close(dgl.nn.HeteroGraphConv(layers)(graph, x, mod_kwargs=arguments)["b"], expected)
    for part, cause in ((graph, "several edge types"), (graph["ab"], "must be a tuple")):
        with pytest.raises(InputError, match=cause):
            layers["ab"](part, x["a"], node_values=values["a"])


def test_two_derivatives_in_float64(twins, pairs):
    conv, graph = twins(2, 2, pairs=pairs)[1].double(), random_graph(5, 7)
    x = torch.randn(5, 2).double().requires_grad_()
    assert torch.autograd.gradgradcheck(lambda x: conv(graph, x, node_values=x[:, 0]), x)


def test_autocast_stays_close(twins, pairs):
    conv, graph, x = twins(3, 4, pairs=pairs)[1], random_graph(20, 900), torch.randn(20, 3)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        out = conv(graph, x, node_values=x[:, 0])
    out.sum().backward()
    expected = conv(graph, x, node_values=x[:, 0])
    assert (out - expected).norm() < 0.03 * expected.norm()


def test_rows_that_cannot_be_matched_to_nodes_are_refused():
    conv, graph = graphsym.dgl.PairConv(2, 2, 1), dgl.graph(([0, 1, 2], [3, 3, 4]))
    apart = dgl.to_block(graph, torch.tensor([3, 4]), include_dst_in_src=False)
    for inputs, cause in (
        ((graph, torch.ones(6, 2), torch.ones(3)), "6 rows for 5 nodes"),
        ((graph, torch.ones(5, 2), torch.ones(4)), "4 rows for 3 edges"),
        ((apart, torch.ones(3, 2), torch.ones(3)), "must be a tuple"),
        ((torch.ones(5, 2), graph), "DGL graph"),
    ):
        with pytest.raises(InputError, match=cause):
            conv(*inputs)
