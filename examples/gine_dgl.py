"""Give DGL's stock GINEConv pair features."""

import dgl
import torch
from dgl.nn import AvgPooling, GINEConv
from torch import nn

from graphsym.dgl import AddPairFeatures


def random_graphs(size, nodes=10):
    """Each label is the mean over edges of an interaction between the charges at the two ends."""
    graphs, labels = [], []
    for _ in range(size):
        charge, bonds = torch.randn(nodes, 1), torch.randint(nodes, (2, 15))
        graph = dgl.graph(tuple(torch.cat([bonds, bonds.flip(0)], dim=1)), num_nodes=nodes)
        graph.ndata["x"], graph.edata["edge_attr"] = charge, torch.ones(30, 1)
        a, b = charge[bonds]
        graphs.append(graph)
        labels.append(torch.cos(2 * (a - b)).mean())
    return dgl.batch(graphs), torch.stack(labels)


class Network(nn.Module):
    def __init__(self, edge_dim, width=24):
        super().__init__()
        self.embed_nodes, self.embed_edges = nn.Linear(1, width), nn.Linear(edge_dim, width)
        self.conv = GINEConv(nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)))
        self.pool = AvgPooling()

    def forward(self, graph):
        h = self.conv(graph, self.embed_nodes(graph.ndata["x"]), self.embed_edges(graph.edata["edge_attr"]))
        return self.pool(graph, h).squeeze(1)


def held_out_error(train, train_labels, test, test_labels):
    model = Network(train.edata["edge_attr"].shape[1])
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(100):
        optimiser.zero_grad()
        nn.functional.mse_loss(model(train), train_labels).backward()
        optimiser.step()
    return nn.functional.mse_loss(model(test), test_labels).sqrt().item()


torch.manual_seed(0)
(train, train_labels), (test, test_labels) = random_graphs(150), random_graphs(100)

# Fit on the training graphs only. `attr_name=None` appends the features to `edata["edge_attr"]`.
transform = AddPairFeatures(node_attr="x", attr_name=None).fit(train)

plain = held_out_error(train, train_labels, test, test_labels)
paired = held_out_error(transform(train), train_labels, transform(test), test_labels)
print(f"held-out RMSE: {plain:.3f} without pair features, {paired:.3f} with them")
assert paired < 0.7 * plain
