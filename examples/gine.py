"""Give a stock GINEConv model pair features, without changing the model."""

import torch
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GINEConv, global_mean_pool

from graphsym.transforms import AddPairFeatures


def random_graph(nodes=10):
    """Its label is the mean over edges of an interaction between the charges at the two ends."""
    charge, bonds = torch.randn(nodes, 1), torch.randint(nodes, (2, 15))
    a, b = charge[bonds]
    edge_index = torch.cat([bonds, bonds.flip(0)], dim=1)
    return Data(charge, edge_index, edge_attr=torch.ones(30, 1), y=torch.cos(2 * (a - b)).mean())


class Network(nn.Module):
    def __init__(self, edge_dim, width=24):
        super().__init__()
        self.embed = nn.Linear(1, width)
        mlp = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))
        self.conv = GINEConv(mlp, edge_dim=edge_dim)

    def forward(self, data):
        h = self.conv(self.embed(data.x), data.edge_index, data.edge_attr)
        return global_mean_pool(h, data.batch, data.num_graphs).squeeze(1)


def held_out_error(train, test):
    model = Network(train.edge_attr.shape[1])
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(100):
        optimiser.zero_grad()
        nn.functional.mse_loss(model(train), train.y).backward()
        optimiser.step()
    return nn.functional.mse_loss(model(test), test.y).sqrt().item()


torch.manual_seed(0)
train, test = (Batch.from_data_list([random_graph() for _ in range(size)]) for size in (150, 100))

# Fit on the training graphs only. `attr_name=None` appends the features to `edge_attr`.
transform = AddPairFeatures(node_attr="x", attr_name=None).fit(train)

plain, paired = held_out_error(train, test), held_out_error(transform(train), transform(test))
print(f"held-out RMSE: {plain:.3f} without pair features, {paired:.3f} with them")
assert paired < 0.7 * plain
