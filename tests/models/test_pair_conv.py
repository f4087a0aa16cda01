import pickle

import pytest
import torch
from torch_geometric import EdgeIndex
from torch_geometric.data import Data
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn import TransformerConv, to_hetero
from torch_geometric.utils import add_self_loops, dropout_edge, k_hop_subgraph, to_torch_csr_tensor

from graphsym import InputError, PairFeatures
from graphsym.models import PairAttentionConv, PairConv, PairEncoder

LAYERS = {"conv": PairConv, "attention": lambda *sizes, **more: PairAttentionConv(*sizes, heads=2, **more)}


@pytest.fixture(params=LAYERS)
def layer(request):
    return LAYERS[request.param]


@pytest.fixture
def pairs():
    return PairFeatures(2).fit(*torch.randn(2, 200))


def by_loop(conv, senders, receivers, edge_index, inputs):
    """The documented formula, one receiving node at a time."""
    core, rows = conv.core, []
    for node, x in enumerate(receivers):
        incoming = edge_index[1] == node
        neighbours, hidden = senders[edge_index[0, incoming]], core.gate_input(inputs[incoming])
        hidden = hidden * hidden.sigmoid()
        messages = core.message(neighbours) * core.gate_output(hidden)
        if isinstance(conv, PairAttentionConv):
            width = messages.shape[1] // core.heads
            products = (core.query(x) * core.key(neighbours)).view(-1, core.heads, width).sum(2)
            attention = (products / width**0.5 + core.score(hidden)).softmax(0)
            messages = messages * attention.repeat_interleave(width, dim=1)
        rows.append(core.root(x) + messages.sum(0))
    return torch.stack(rows)


def random_edges(sources, targets, edges):
    """Directed, with repeats, and with nothing into the last target."""
    edge_index = torch.stack([torch.randint(sources, (edges,)), torch.randint(targets - 1, (edges,))])
    return torch.cat([edge_index[:, :-2], edge_index[:, :2]], dim=1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_it_equals_a_loop_over_nodes(layer, dtype):
    conv = layer(3, 6, 4, 2).to(dtype)
    x, edge_index, inputs = torch.randn(6, 3).to(dtype), random_edges(6, 6, 14), torch.randn(14, 6).to(dtype)
    expected, tolerance = by_loop(conv, x, x, edge_index, inputs), 20 * torch.finfo(dtype).eps
    for form in (edge_index, edge_index.int()):
        torch.testing.assert_close(conv(x, form, *inputs.split(4, 1)), expected, atol=tolerance, rtol=0)
    torch.testing.assert_close(conv(x, edge_index[:, :0], *inputs[:0].split(4, 1)), conv.core.root(x))


def test_attention_without_a_gate_or_a_bias_is_pygs_transformer():
    ours, theirs = PairAttentionConv(3, 6, 1, heads=2), TransformerConv(3, 3, heads=2)
    core = ours.core
    for mine, other in ((core.query, theirs.lin_query), (core.root, theirs.lin_skip)):
        other.load_state_dict(mine.state_dict())
    for mine, other in ((core.key, theirs.lin_key), (core.message, theirs.lin_value)):
        other.load_state_dict({"weight": mine.weight, "bias": torch.zeros(6)})
    core.gate_output.load_state_dict({"weight": torch.zeros(6, 6), "bias": torch.ones(6)})
    x, edge_index = 30 * torch.randn(6, 3), random_edges(6, 6, 14)  # scores that would overflow exp
    torch.testing.assert_close(ours(x, edge_index, torch.zeros(14)), theirs(x, edge_index), atol=1e-3, rtol=0)


@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
@pytest.mark.parametrize("form", [torch.clone, EdgeIndex])
def test_bipartite_edges_in_either_direction(layer, pairs, flow, form):
    x, values = (torch.randn(4, 3), torch.randn(7, 5)), (torch.randn(4), torch.randn(7))
    edge_index, conv = random_edges(4, 7, 12), layer((3, 5), 6, pairs=pairs, flow=flow)
    inputs = pairs(values[0][edge_index[0]], values[1][edge_index[1]])
    ends = (*x, edge_index) if flow == "source_to_target" else (*x[::-1], edge_index.flip(0))
    torch.testing.assert_close(conv(x, form(edge_index), node_values=values), by_loop(conv, *ends, inputs))


@pytest.mark.parametrize(
    "change",
    [
        lambda edge_index: dropout_edge(edge_index)[0],
        lambda edge_index: add_self_loops(edge_index, num_nodes=8)[0],
        lambda edge_index: EdgeIndex(edge_index, sparse_size=(8, 8)).sort_by("col")[0],
    ],
)
def test_node_values_follow_changed_edges(layer, pairs, change):
    conv, x, values = layer(3, 4, pairs=pairs), torch.randn(8, 3), torch.randn(8)
    edge_index = change(random_edges(8, 8, 20))
    plain = torch.tensor(edge_index.tolist())
    expected = by_loop(conv, x, x, plain, pairs(*values[plain]))
    torch.testing.assert_close(conv(x, edge_index, node_values=values), expected)


def test_a_sampled_neighbourhood_gives_its_seeds_the_whole_graphs_output(layer, pairs):
    conv, values, edge_index = layer(3, 4, pairs=pairs), torch.randn(40), random_edges(40, 40, 90)
    graph = Data(torch.randn(40, 3), edge_index, scalars=values, edge_pair=pairs.edges(values, edge_index))
    seeds = torch.tensor([3, 17])
    nodes, _, places, _ = k_hop_subgraph(seeds, 1, edge_index, relabel_nodes=True, num_nodes=40)
    part, expected = graph.subgraph(nodes), conv(graph.x, edge_index, graph.edge_pair)[seeds]
    assert 0 < part.num_edges < 45
    torch.testing.assert_close(conv(part.x, part.edge_index, part.edge_pair)[places], expected)
    torch.testing.assert_close(conv(part.x, part.edge_index, node_values=part.scalars)[places], expected)


class Network(torch.nn.Module):
    def __init__(self, conv):
        super().__init__()
        self.conv, self.decoder = conv, PairEncoder(4, 1, num_scalars=2, degree=2)

    def forward(self, x, edge_index, values):
        h = self.conv(x, edge_index, node_values=values)
        return h, self.decoder(h, edge_index)


def test_to_hetero_sums_a_layer_for_each_edge_type(layer, pairs):
    x, values = {"u": torch.randn(5, 3), "v": torch.randn(7, 2)}, {"u": torch.randn(5), "v": torch.randn(7)}
    types = [("u", "a", "v"), ("v", "b", "u"), ("u", "c", "u")]
    edges = {kind: random_edges(len(x[kind[0]]), len(x[kind[2]]), 9) for kind in types}
    model = to_hetero(Network(layer(-1, 4, pairs=pairs)), (list(x), types))
    h, scores = model(x, edges, values)
    expected = {"u": 0, "v": 0}
    for (source, name, target), index in edges.items():
        inputs = pairs(values[source][index[0]], values[target][index[1]])
        conv = model.conv[f"{source}__{name}__{target}"]
        expected[target] += by_loop(conv, x[source], x[target], index, inputs)
    torch.testing.assert_close(h, expected)
    first, second = edges["u", "a", "v"]
    torch.testing.assert_close(scores["u", "a", "v"], model.decoder.u__a__v((h["u"][first], h["v"][second])))


def test_gnn_explainer_finds_the_one_edge_that_matters(layer):
    x, edge_index = torch.zeros(6, 3), torch.tensor([[1, 2, 3, 4, 5], [0, 0, 0, 0, 4]])
    x[2] = 20 * torch.randn(3)  # only this node sends anything
    conv = layer(3, 4, 2)
    conv.core.gate_output.bias.data += 1
    if isinstance(conv, PairAttentionConv):
        conv.core.key.weight.data.zero_()
    config = {"mode": "regression", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(conv, GNNExplainer(25, lr=0.3), "model", config, edge_mask_type="object")
    mask = explainer(x, edge_index, index=0, edge_pair=torch.randn(5, 2)).edge_mask
    assert mask[1] > 0.9
    assert mask[[0, 2, 3, 4]].max() < 0.1


def test_two_derivatives_in_the_node_values(layer):
    conv = layer(2, 2, pairs=PairFeatures(2, squash="sigmoid").assume_standard(1)).double()
    x, edge_index = torch.randn(4, 2).double(), random_edges(4, 4, 6)
    values = torch.randn(4).double().requires_grad_()
    assert torch.autograd.gradgradcheck(lambda v: conv(x * v[:, None], edge_index, node_values=v), values)


def test_autocast_stays_close_even_at_a_hub(layer, pairs):
    conv, x, values = layer(3, 4, pairs=pairs), 1 + torch.rand(3000, 3), torch.randn(3000)
    edge_index = torch.stack([torch.arange(3000), torch.zeros(3000).long()])
    with torch.autocast("cpu", dtype=torch.bfloat16):
        out = conv(x, edge_index, node_values=values)
    expected = conv(x, edge_index, node_values=values)
    assert out.dtype == torch.bfloat16
    assert (out[0] - expected[0]).norm() < 0.03 * expected[0].norm()


def test_the_layer_keeps_its_own_fit_and_saves_it(layer, pairs):
    conv, inputs = (
        layer(3, 4, pairs=pairs),
        (torch.randn(6, 3), random_edges(6, 6, 9), None, None, torch.rand(6)),
    )
    expected = conv(*inputs)
    pairs.fit(*torch.rand(2, 50))
    loaded = layer(3, 4, 3, pairs=PairFeatures(2))
    loaded.load_state_dict(conv.state_dict())
    for other in (conv, loaded, pickle.loads(pickle.dumps(conv))):
        assert torch.equal(other(*inputs), expected)


def test_attention_dropout_acts_only_in_training():
    conv, inputs = PairAttentionConv(3, 4, 1, dropout=0.5), (torch.randn(6, 3), random_edges(6, 6, 20))
    pair = torch.randn(20, 1)
    expected = by_loop(conv, inputs[0], *inputs, pair)
    assert not torch.allclose(conv(*inputs, pair), expected)
    torch.testing.assert_close(conv.eval()(*inputs, pair), expected)


@pytest.mark.cuda
def test_cuda_equals_cpu(layer, pairs):
    conv, x, edge_index = layer(3, 4, pairs=pairs), torch.randn(30, 3), random_edges(30, 30, 90)
    expected = conv(x, edge_index, node_values=x[:, 0])
    out = conv.cuda()(x.cuda(), edge_index.cuda(), node_values=x[:, 0].cuda())
    torch.testing.assert_close(out.cpu(), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"edge_pair": torch.ones(3, 3)}, "3 rows for 5 edges"),
        ({"edge_pair": torch.ones(5, 4)}, "3 columns"),
        ({"edge_pair": None}, "needs node_values, or else edge_pair"),
        ({"edge_attr": torch.ones(5)}, "edge_attr with 0 columns"),
        ({"node_values": torch.ones(3)}, "not both"),
        ({"edge_pair": None, "node_values": torch.ones(9)}, "9 rows for 3 nodes"),
        ({"x": torch.ones(3, 7)}, r"shape \[nodes, 2\]"),
        ({"x": (torch.ones(3, 2), None)}, "tuple of two"),
        ({"edge_index": torch.full((2, 5), -1)}, "out of range"),
        ({"edge_index": "sparse"}, "dense tensor"),
    ],
)
def test_input_that_does_not_fit_is_refused(layer, pairs, changes, cause):
    edge_index = torch.tensor([[2, 0, 1, 0, 2], [0, 1, 2, 2, 1]])
    inputs = {"x": torch.ones(3, 2), "edge_index": edge_index, "edge_pair": torch.ones(5, 3)} | changes
    if isinstance(inputs["edge_index"], str):
        inputs["edge_index"] = to_torch_csr_tensor(edge_index)
    with pytest.raises(InputError, match=cause):
        layer(2, 2, pairs=pairs)(**inputs)


def test_a_layer_that_cannot_work_is_refused(pairs):
    x, edge_index = torch.ones(3, 2), torch.zeros(2, 1).long()
    for build, cause in (
        (lambda: PairAttentionConv(2, 6, 3, heads=4), "must divide"),
        (lambda: PairConv(2, 2, 5, pairs=pairs), "gives 3 channels"),
        (lambda: PairConv(2, 2, 3)(x, edge_index), "needs edge_pair"),
        (lambda: PairConv(2, 2, 3)(x, edge_index, node_values=x), "with pairs="),
    ):
        with pytest.raises(InputError, match=cause):
            build()
