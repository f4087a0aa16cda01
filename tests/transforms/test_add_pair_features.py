import copy
import multiprocessing
import pickle

import pytest
import torch
from torch_geometric.data import Batch, Data, InMemoryDataset
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GINEConv
from torch_geometric.transforms import AddSelfLoops, Compose

from graphsym import InputError, NotFittedError, PairFeatures
from graphsym.transforms import AddPairFeatures
from graphsym.transforms.collated import in_memory


def random_graph(nodes, edges):
    return Data(
        x=torch.randn(nodes, 2), edge_index=torch.randint(nodes, (2, edges)), edge_attr=torch.randn(edges, 3)
    )


@pytest.fixture
def graphs():
    return [
        random_graph(nodes, edges) for nodes, edges in ((5, 12), (1, 0), (4, 4), (9, 30), (6, 10), (3, 0))
    ]


@pytest.fixture
def transform(graphs):
    return AddPairFeatures().fit(graphs)


def test_it_is_pair_features_of_the_endpoints_and_leaves_its_input_alone(graphs, transform):
    a, b = torch.cat([graph.x[graph.edge_index] for graph in graphs], dim=1)
    assert torch.equal(
        torch.cat([transform(graph).edge_pair for graph in graphs]), PairFeatures().fit(a, b)(a, b)
    )
    assert "edge_pair" not in graphs[0]
    assert transform.channel_names()[8] == "x[1]:p1_0"


@pytest.mark.parametrize(
    "form", [iter, in_memory, Batch.from_data_list, lambda graphs: DataLoader(graphs, 4)]
)
def test_any_form_of_the_training_graphs_gives_one_fit(graphs, transform, form):
    assert repr(AddPairFeatures().fit(form(graphs))) == repr(transform)


def test_a_subset_fit_sees_no_other_graph(graphs):
    graphs[2].x[:] = torch.nan
    assert repr(AddPairFeatures().fit(in_memory(graphs)[[3, 0]])) == repr(
        AddPairFeatures().fit([graphs[3], graphs[0]])
    )


@pytest.mark.parametrize("attr_name", ["edge_pair", None])
def test_a_batch_splits_back_into_transformed_graphs(graphs, attr_name):
    transform, batch = AddPairFeatures(attr_name=attr_name).fit(graphs), Batch.from_data_list(graphs)
    for separated, graph in zip(transform(batch).to_data_list(), graphs, strict=True):
        torch.testing.assert_close(separated.to_dict(), transform(graph).to_dict(), atol=0, rtol=0)
    torch.testing.assert_close(batch[0].to_dict(), graphs[0].to_dict())


def test_appending_feeds_a_stock_layer(graphs):
    graph = AddPairFeatures(columns=[1], attr_name=None).fit(graphs)(graphs[0])
    assert torch.equal(graph.edge_attr[:, :3], graphs[0].edge_attr)
    conv = GINEConv(torch.nn.Linear(2, 7), edge_dim=3 + 8)
    assert conv(graph.x, graph.edge_index, graph.edge_attr).shape == (5, 7)


def with_self_loops(graphs):
    dataset = in_memory(graphs)
    dataset.transform = AddSelfLoops("edge_attr")
    return dataset


@pytest.mark.parametrize("attr_name", ["edge_pair", None])
@pytest.mark.parametrize(
    "form", [list, in_memory, lambda g: in_memory(g)[[4, 1, 3]], lambda g: g[:1], with_self_loops]
)
def test_one_call_on_a_data_set_equals_graph_by_graph(graphs, form, attr_name):
    transform, dataset = AddPairFeatures(attr_name=attr_name).fit(graphs), form(graphs)
    expected = [transform(graph).to_dict() for graph in dataset]
    torch.testing.assert_close(
        [graph.to_dict() for graph in transform.apply_to(dataset)], expected, atol=0, rtol=0
    )
    assert "edge_pair" not in dataset[0]
    assert dataset[0].edge_attr.shape[1] == 3


def test_an_edge_into_the_next_stored_graph_is_refused(graphs, transform):
    graphs[0].edge_index[0, 0] = 5
    for use in (transform.apply_to, transform.fit):
        with pytest.raises(InputError, match="out of range"):
            use(in_memory(graphs))


class Stored(InMemoryDataset):
    processed_file_names = "graphs.pt"

    def __init__(self, root, graphs, pre_transform):
        self.graphs = graphs
        super().__init__(root, pre_transform=pre_transform, log=False)
        self.load(self.processed_paths[0])

    def process(self):
        self.save([self.pre_transform(graph) for graph in self.graphs], self.processed_paths[0])


def test_pyg_notices_a_pre_transform_with_another_fit(graphs, transform, tmp_path):
    stored = Stored(tmp_path, graphs, Compose([AddSelfLoops("edge_attr"), transform]))
    assert stored[0].edge_pair.shape == (17, 16)
    with pytest.warns(UserWarning, match="pre_transform"):
        Stored(tmp_path, graphs, Compose([AddSelfLoops("edge_attr"), AddPairFeatures().fit(graphs[:1])]))


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded", "ignore:This DataLoader will create")
@pytest.mark.parametrize("start", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_loader_workers_after_threaded_use_in_the_parent(graphs, transform, start, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    dataset = in_memory([random_graph(100, 50_000), *graphs])
    dataset.transform = transform
    expected = torch.cat([graph.edge_pair for graph in dataset])
    loader = DataLoader(dataset, 3, num_workers=1, multiprocessing_context=start, timeout=200)
    assert torch.equal(torch.cat([batch.edge_pair for batch in loader]), expected)
    assert torch.equal(dataset[0].edge_pair, expected[:50_000])


def test_the_fit_travels(graphs, transform):
    loaded = AddPairFeatures()
    loaded.load_state_dict(transform.state_dict())
    for other in (loaded, copy.deepcopy(transform), pickle.loads(pickle.dumps(transform))):
        assert torch.equal(other(graphs[0]).edge_pair, transform(graphs[0]).edge_pair)


@pytest.mark.parametrize(
    ("options", "changes", "cause"),
    [
        ({"node_attr": "charge"}, {}, "no node attribute 'charge'"),
        ({"node_attr": "edge_attr"}, {}, "12 rows, but the graph has 5 nodes"),
        ({}, {"x": torch.ones(5, 9).long()}, "columns="),
        ({}, {"x": torch.ones(5, 33)}, "columns="),
        ({"columns": [2]}, {}, "has 2 column"),
        ({"columns": []}, {}, "column numbers"),
        ({"attr_name": "pair_index"}, {}, "collates"),
        ({"attr_name": None}, {"edge_attr": torch.ones(3)}, "do not fit 12 edges"),
        ({}, {"edge_index": None}, "no edge_index"),
        ({}, {"edge_index": torch.tensor([[0], [-1]])}, "out of range"),
        ({}, {"edge_index": torch.empty(2, 0).long()}, "empty"),
    ],
)
def test_bad_input_names_its_cause(graphs, options, changes, cause):
    graph = graphs[0].update(changes)
    with pytest.raises(InputError, match=cause):
        AddPairFeatures(**options).fit([graph])(graph)


def test_it_never_fits_by_itself(graphs):
    with pytest.raises(NotFittedError):
        AddPairFeatures()(graphs[0])


def test_one_call_reads_only_the_graphs_given_in_any_form(graphs, transform):
    expected = torch.cat([transform(graph).edge_pair for graph in graphs[:5]])
    graphs[5].x[:] = torch.nan
    for form in (in_memory(graphs)[:5], DataLoader(graphs[:5], 2), Batch.from_data_list(graphs[:5])):
        result = transform.apply_to(form)
        assert len(result) == 5
        assert torch.equal(result.edge_pair, expected)


def test_one_call_keeps_the_data_sets_class(esol):
    subset = esol[:20]
    subset.transform = AddSelfLoops("edge_attr", 0)
    result = AddPairFeatures("atom_scalars").fit(subset).apply_to(subset)
    assert result.get_idx_split().keys() == {"train", "valid", "test"}
    assert result[3].edge_pair.shape[0] == result[3].num_edges == subset[3].num_edges
    assert "edge_pair" not in subset[3]


def test_a_fit_of_other_columns_and_a_circular_fit_are_refused(graphs):
    with pytest.raises(InputError, match=r"columns \[0\], not \[1\]"):
        AddPairFeatures(columns=1).load_state_dict(AddPairFeatures(columns=0).fit(graphs).state_dict())
    dataset = in_memory(graphs)
    dataset.transform = AddPairFeatures()
    with pytest.raises(InputError, match="fit first, then set"):
        dataset.transform.fit(dataset)
