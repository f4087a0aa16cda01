"""`AddPairFeatures` beyond plain graphs: heterogeneous, bipartite, labelled pairs, sampled and sparse."""

import pytest
import torch
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.loader import RandomNodeLoader
from torch_geometric.transforms import RandomLinkSplit, ToSparseTensor

from graphsym import InputError, PairFeatures
from graphsym.transforms import AddPairFeatures
from graphsym.transforms.collated import in_memory

RATES, RATED, TAGGED = ("user", "rates", "item"), ("item", "rated", "user"), ("item", "tagged", "tag")


def edges(sources, targets, count):
    return torch.stack([torch.randint(sources, (count,)), torch.randint(targets, (count,))])


def shop(users=5, items=8):
    data = HeteroData(
        user={"x": torch.randn(users, 2)},
        item={"x": torch.randn(items, 2)},
        tag={"num_nodes": 3, "age": torch.ones(3)},
    )
    data[RATES].edge_index, data[TAGGED].edge_index = edges(users, items, 20), edges(items, 3, 4)
    data[RATED].edge_index = data[RATES].edge_index.flip(0)
    data[RATES].edge_label_index = edges(users, items, 6)
    return data


def ends(sources, targets, edge_index):
    return sources[edge_index[0]], targets[edge_index[1]]


def test_chosen_edge_types_share_one_fit():
    data = shop()
    out = AddPairFeatures(edge_types=[RATES, "rated"]).fit(data)(data)
    a, b = ends(data["user"].x, data["item"].x, data[RATES].edge_index)
    pairs = PairFeatures().fit(torch.cat([a, b]), torch.cat([b, a]))
    assert torch.equal(out[RATES].edge_pair, pairs(a, b))
    assert torch.equal(out[RATED].edge_pair, pairs(a, b))
    labelled = ends(data["user"].x, data["item"].x, data[RATES].edge_label_index)
    assert torch.equal(out[RATES].edge_label_pair, pairs(*labelled))
    assert "edge_pair" not in out[TAGGED]
    assert "edge_pair" not in data[RATES]


def test_heterogeneous_batches_and_data_sets_equal_graph_by_graph():
    graphs = [shop(5, 8), shop(3, 2), shop(9, 4)]
    transform, batch = AddPairFeatures(edge_types=RATES).fit(in_memory(graphs)), Batch.from_data_list(graphs)
    expected = [transform(graph).to_dict() for graph in graphs]
    for result in (transform(batch).to_data_list(), transform.apply_to(graphs)):
        torch.testing.assert_close([graph.to_dict() for graph in result], expected, atol=0, rtol=0)
    assert "edge_pair" not in batch[0][RATES]


@pytest.mark.parametrize(
    ("edge_types", "graph", "cause"),
    [
        (None, shop, "for .*'tagged'.* no node attribute 'x'.*edge_types="),
        (["likes"], shop, "no edge type 'likes'"),
        ([], shop, "edge_types is empty"),
        (None, HeteroData, "no edge types"),
        ("rates", lambda: Data(torch.ones(3), edges(3, 3, 4)), "no edge type 'rates'"),
    ],
)
def test_edge_types_that_cannot_be_paired_are_refused(edge_types, graph, cause):
    with pytest.raises(InputError, match=cause):
        AddPairFeatures(edge_types=edge_types).fit(graph())


class Bipartite(Data):
    def __inc__(self, key, *_):
        return torch.tensor([[len(self.x_s)], [len(self.x_t)]]) if key == "edge_index" else 0


@pytest.mark.filterwarnings("ignore:Unable to accurately infer")
def test_bipartite_data_with_an_attribute_for_each_side():
    graphs = [
        Bipartite(x_s=torch.randn(n), x_t=torch.randn(9 - n), edge_index=edges(n, 9 - n, 15)) for n in (2, 6)
    ]
    transform = AddPairFeatures(("x_s", "x_t")).fit(in_memory(graphs))
    a, b = torch.cat([torch.stack(ends(g.x_s, g.x_t, g.edge_index)) for g in graphs], dim=1)
    expected = PairFeatures().fit(a, b)(a, b)
    assert torch.equal(transform(Batch.from_data_list(graphs)).edge_pair, expected)
    assert torch.equal(torch.cat([graph.edge_pair for graph in transform.apply_to(graphs)]), expected)


@pytest.mark.parametrize(("attr_name", "name"), [("edge_pair", "edge_label_pair"), (None, "edge_label_attr")])
def test_labelled_pairs_get_features_but_stay_out_of_the_fit(attr_name, name):
    x = torch.randn(30, 1)
    splits = RandomLinkSplit()(Data(x, edges(30, 30, 80)))
    transform = AddPairFeatures(attr_name=attr_name).fit(splits[1])
    pairs = PairFeatures().fit(*x[splits[1].edge_index])
    for result in (
        map(transform, splits),
        transform(Batch.from_data_list(splits)),
        transform.apply_to(splits),
    ):
        graphs = result.to_data_list() if isinstance(result, Batch) else result
        for graph, split in zip(graphs, splits, strict=True):
            assert torch.equal(graph[name], pairs(*x[split.edge_label_index]))


def test_edge_index_objects_are_read_like_tensors():
    x, edge_index = torch.randn(9, 2), EdgeIndex(edges(9, 9, 30), sparse_size=(9, 9)).sort_by("col")[0]
    a, b = x[edge_index.as_tensor()]
    expected, graphs = PairFeatures().fit(a, b)(a, b), [Data(x, edge_index)] * 2
    transform = AddPairFeatures().fit(in_memory(graphs)[:1])
    assert torch.equal(transform(graphs[0]).edge_pair, expected)
    assert torch.equal(transform(Batch.from_data_list(graphs)).edge_pair, expected.repeat(2, 1))
    assert torch.equal(transform.apply_to(graphs)[1].edge_pair, expected)


@pytest.mark.parametrize("count", [20, 70])
def test_sampled_subgraphs_keep_the_right_rows_even_with_as_many_edges_as_nodes(count):
    data = Data(torch.randn(20, 2), edges(20, 20, count))
    transform = AddPairFeatures().fit(data)
    for part in RandomNodeLoader(transform(data), num_parts=2, shuffle=True):
        assert part.num_edges
        assert torch.equal(part.edge_pair, transform.pairs(*part.x[part.edge_index]))
    with pytest.raises(InputError, match="must contain 'edge'"):
        AddPairFeatures(attr_name="pair")


@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_sparse_adjacency_is_refused():
    data = Data(torch.randn(9, 2), edges(9, 9, 30))
    with pytest.raises(InputError, match="sparse adjacency"):
        AddPairFeatures().fit(data)(ToSparseTensor()(data))


@pytest.mark.cuda
def test_a_batch_on_the_gpu():
    graphs = [Data(torch.randn(9, 2), edges(9, 9, 30)) for _ in range(3)]
    batch = Batch.from_data_list(graphs).cuda()
    out, expected = AddPairFeatures().fit(batch)(batch)[1], AddPairFeatures().fit(graphs)(graphs[1])
    torch.testing.assert_close(out.edge_pair.cpu(), expected.edge_pair, atol=1e-4, rtol=1e-4)
