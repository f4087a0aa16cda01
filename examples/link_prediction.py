"""Predict which characters of Les Miserables appear together, with PairEncoder as the decoder."""

import networkx as nx
import torch
from sklearn.metrics import roc_auc_score
from torch import nn
from torch_geometric import seed_everything
from torch_geometric.data import Data
from torch_geometric.nn import GCN
from torch_geometric.transforms import RandomLinkSplit
from torch_geometric.utils import from_networkx, negative_sampling

from graphsym.models import PairEncoder
from graphsym.testing import assert_swap_invariant

seed_everything(0)
novel = from_networkx(nx.les_miserables_graph())
graph = Data(x=torch.eye(novel.num_nodes), edge_index=novel.edge_index)
split = RandomLinkSplit(num_val=0, num_test=0.2, is_undirected=True, add_negative_train_samples=False)
train, _, test = split(graph)

gnn = GCN(graph.num_nodes, 16, num_layers=2)
decoder = PairEncoder(16, 1, num_scalars=4, hidden_channels=16)
optimiser = torch.optim.Adam([*gnn.parameters(), *decoder.parameters()], 0.02)

links = train.edge_label_index
for _ in range(60):
    non_links = negative_sampling(train.edge_index, graph.num_nodes, links.shape[1])
    labels = torch.cat([torch.ones(links.shape[1]), torch.zeros(non_links.shape[1])])
    scores = decoder(gnn(train.x, train.edge_index), torch.cat([links, non_links], dim=1))
    optimiser.zero_grad()
    nn.functional.binary_cross_entropy_with_logits(scores.squeeze(1), labels).backward()
    optimiser.step()

with torch.no_grad():
    h = gnn(test.x, test.edge_index)
    auc = roc_auc_score(test.edge_label, decoder(h, test.edge_label_index).squeeze(1))
print(f"ROC-AUC on {len(test.edge_label)} held-out pairs: {auc:.3f}")
assert auc > 0.75

# A pair scores the same in either order, though training saw each link in one order only.
assert_swap_invariant(decoder, h, edge_index=test.edge_label_index)
