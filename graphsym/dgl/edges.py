"""A DGL graph's edges as an `edge_index`."""

import torch
from dgl import DGLGraph
from torch import Tensor


def edge_index_of(graph: DGLGraph, edge_type: tuple[str, str, str]) -> Tensor:
    """`[2, edges]` in the order of `edata`, which DGL cannot give for a graph held only as CSR or CSC."""
    sources, targets, ids = graph.edges(form="all", order=None, etype=edge_type)
    ends = torch.stack([sources, targets])
    return torch.empty_like(ends).index_copy_(1, ids.long(), ends)
