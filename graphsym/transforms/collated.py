"""Adding to, and reading from, graphs that PyG has collated into one."""

import copy
from collections.abc import Callable, Hashable, Iterable

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset

from graphsym.errors import InputError
from graphsym.kernels import inner_kernel
from graphsym.pairs.pilot import as_edge_index
from graphsym.tensors import OUT_OF_RANGE


def check_attribute_name(name: str) -> None:
    if "index" in name or "batch" in name or name == "face":
        raise InputError(f"attr_name={name!r} would be shifted like node numbers when PyG collates graphs")


def register_in_batch(data: Data, name: str, slices: Tensor, key: Hashable = None) -> None:
    """Tell a `Batch` how to split its attribute `name`, which `to_data_list` would otherwise drop.

    `key` is the attribute's node or edge type in a heterogeneous batch.
    """
    for table, entry in (("_slice_dict", slices), ("_inc_dict", slices.new_zeros(len(slices) - 1))):
        # New dictionaries, because a transform's shallow copy shares the old ones with the caller.
        old = getattr(data, table)
        setattr(data, table, old | ({name: entry} if key is None else {key: old[key] | {name: entry}}))


def register_like(data: Data, key: Hashable, name: str, other: str) -> None:
    """If this is a `Batch`, let it split `name` as it does `other`."""
    if is_separable(data):
        slices = data._slice_dict if key is None else data._slice_dict.get(key, {})
        if other in slices:
            register_in_batch(data, name, slices[other], key)


def is_separable(data: Data) -> bool:
    return isinstance(data, Batch) and getattr(data, "_slice_dict", None) is not None


def is_stored_as_served(graphs: object) -> bool:
    """Whether these graphs are exactly slices of one collated `Data`, which can then be read at once."""
    return (
        isinstance(graphs, InMemoryDataset)
        and graphs.transform is None
        and _reads_as_stock(graphs)
        and isinstance(graphs._data, Data)
        and graphs.slices is not None
    )


def stored_edges(dataset: InMemoryDataset, node_attr: str, graphs: Tensor) -> Tensor:
    """The edges of the stored `graphs`, numbering nodes as rows of the stored `node_attr`."""
    stored, chosen = as_edge_index(dataset._data.edge_index), graphs.numpy()
    node_slices, edge_slices = (dataset.slices[name].cpu().numpy() for name in (node_attr, "edge_index"))
    edges = np.empty((2, np.diff(edge_slices)[chosen].sum()), np.int64)
    if edge_slices[-1] != stored.shape[1]:
        raise InputError("the data set's slices do not fit its stored edge_index")
    if not _renumber(stored.cpu().numpy(), node_slices, edge_slices, chosen, edges):
        raise InputError(OUT_OF_RANGE)
    return torch.from_numpy(edges).to(stored.device)


@inner_kernel
def _renumber(
    stored: np.ndarray, node_slices: np.ndarray, edge_slices: np.ndarray, graphs: np.ndarray, out: np.ndarray
) -> bool:
    is_inside = True
    for side in range(2):
        filled = 0
        for graph in graphs:
            first, nodes = node_slices[graph], node_slices[graph + 1] - node_slices[graph]
            for node in stored[side, edge_slices[graph] : edge_slices[graph + 1]]:
                is_inside &= 0 <= node < nodes
                out[side, filled] = first + node
                filled += 1
    return is_inside


def with_stored_attribute(
    dataset: InMemoryDataset, name: str, values: Tensor, slices: Tensor
) -> InMemoryDataset:
    result = copy.copy(dataset)
    result._data, result._data_list = copy.copy(dataset._data), None
    result._data[name] = values
    result.slices = {**dataset.slices, name: slices}
    return result


def in_memory(
    graphs: Iterable[Data], transform: Callable[[Data], Data] = lambda data: data
) -> InMemoryDataset:
    """The graphs as served and then transformed, in a data set of their own class where that is possible."""
    items = [graphs] if isinstance(graphs, Data | HeteroData) else graphs
    served = [
        transform(data)
        for item in items
        for data in (item.to_data_list() if isinstance(item, Batch) else [item])
    ]
    if not served:
        raise InputError("the data set is empty")
    dataset: InMemoryDataset = copy.copy(graphs) if _reads_as_stock(graphs) else InMemoryDataset(log=False)
    dataset.transform = dataset._indices = dataset._data_list = None
    dataset._data, dataset.slices = InMemoryDataset.collate(served)
    return dataset


def _reads_as_stock(graphs: object) -> bool:
    methods = ("get", "len", "__getitem__")
    return all(getattr(type(graphs), name, None) is getattr(InMemoryDataset, name) for name in methods)
