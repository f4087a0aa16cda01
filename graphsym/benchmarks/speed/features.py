"""Pair features of tensors."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from graphsym.benchmarks.speed.peers import WhitenedMonomials
from graphsym.benchmarks.speed.race import Job, Row, Settings, product_seconds, race
from graphsym.models.pair_encoder import PairEncoder
from graphsym.pairs.features import PairFeatures

# Degree, columns and edges.
_FORWARD = (
    (4, 1, 5_000),
    (8, 1, 5_000),
    (8, 8, 5_000),
    (6, 3, 100_000),
    (4, 1, 2_000_000),
    (6, 1, 2_000_000),
    (8, 8, 2_000_000),
)
_BACKWARD = ((4, 8, 5_000), (6, 4, 200_000))
_ONE_MOLECULE = (4, 4, 56)


def rows(settings: Settings) -> Iterator[Row]:
    for shape in _FORWARD[:1] if settings.quick else _FORWARD:
        yield from _forward(*shape)
    ours, peer, graph = _contenders(*_ONE_MOLECULE)
    costs = race({"ours": partial(ours.edges, *graph), "peer": partial(peer.edges, *graph)})
    yield Row("edges, one molecule", _size(*_ONE_MOLECULE), costs["ours"], "plain torch", costs["peer"], 3)
    for shape in _BACKWARD[:1] if settings.quick else _BACKWARD:
        yield _backward(*shape)


def molecule_like_graph(edges: int, columns: int) -> tuple[Tensor, Tensor]:
    """Random scalars, and two edges a node between nodes that lie near each other."""
    nodes = edges // 2
    return torch.randn(nodes, columns), (torch.arange(edges) // 2 + torch.randint(25, (2, edges))) % nodes


def _contenders(
    degree: int, columns: int, edges: int
) -> tuple[PairFeatures, WhitenedMonomials, tuple[Tensor, Tensor]]:
    a, b = torch.randn(2, 50_000, columns)
    return (
        PairFeatures(degree).fit(a, b),
        WhitenedMonomials(a, b, degree),
        molecule_like_graph(edges, columns),
    )


def _forward(degree: int, columns: int, edges: int) -> Iterator[Row]:
    ours, peer, graph = _contenders(degree, columns, edges)
    torch.compiler.reset()
    jobs: dict[str, Job] = {
        "ours": partial(ours.edges, *graph),
        "plain torch": partial(peer.edges, *graph),
        "torch.compile": partial(torch.compile(peer.edges, dynamic=False), *graph),
        "write": lambda: torch.from_numpy(np.empty((edges, ours.out_channels), np.float32)).fill_(1),
    }
    costs = race(jobs, rounds=3 if edges * columns > 10**7 else 5)
    triangle = ours.basis.num_channels * (ours.basis.num_channels + 1) // 2 - 1
    floor = max(costs["write"].seconds, product_seconds(2 * triangle * columns * edges))
    for name, must in (("plain torch", 5), ("torch.compile", 2.5)):
        yield Row("edges", _size(degree, columns, edges), costs["ours"], name, costs[name], must, floor)


def _backward(degree: int, columns: int, edges: int) -> Row:
    width = 16
    encoder, (x, edge_index) = PairEncoder(width, 1, columns, degree), molecule_like_graph(edges, width)
    peer = _contenders(degree, columns, edges)[1]
    upstream = torch.randn(edges, encoder.pairs.out_channels)
    costs = race(
        {
            "ours": lambda: encoder.features(x, edge_index).backward(upstream),
            "peer": lambda: peer.edges(encoder.project(x), edge_index).backward(upstream),
        }
    )
    return Row(
        "encoder features and gradient",
        _size(degree, columns, edges),
        costs["ours"],
        "plain torch",
        costs["peer"],
        3,
    )


def _size(degree: int, columns: int, edges: int) -> str:
    return f"degree {degree}, {columns} x {edges:,}"
