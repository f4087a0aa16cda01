"""Jobs without a peer, and the growth of time and memory with size."""

import importlib.util
import os
from collections.abc import Callable, Iterator
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import numpy as np
import torch

from graphsym.benchmarks.speed.commands import GRAPHSYM, run_command
from graphsym.benchmarks.speed.features import molecule_like_graph
from graphsym.benchmarks.speed.race import Job, Row, Settings, once, race
from graphsym.datasets import QM9, OGBMolecules, WikiText2
from graphsym.datasets.storage import data_folder
from graphsym.models import PairAttentionBias, PairAttentionConv, PairConv, TransformerLM
from graphsym.pairs.features import PairFeatures
from graphsym.training.language import LanguageTask
from graphsym.training.loop import Schedule, fit
from graphsym.transforms import AddAtomScalars, AddPairFeatures

_WIDTH = 64


def rows(settings: Settings) -> Iterator[Row]:
    yield Row("graphsym --help", "", run_command(*GRAPHSYM, "--help"))
    for edges in (20_000, 200_000) if settings.quick else (2_000_000, 20_000_000):
        values, edge_index = molecule_like_graph(edges, 1)
        pairs = PairFeatures()
        yield _alone("fit", f"{edges:,} pairs", partial(pairs.fit, *values[edge_index]))
        yield _alone("edges", f"degree 4, 1 x {edges:,}", partial(pairs.edges, values, edge_index))
    yield from _layers(5_000 if settings.quick else 100_000)
    if settings.quick:
        return
    yield from _data_sets(settings)

    text = WikiText2(settings.data)
    task = LanguageTask(TransformerLM(len(text.vocabulary)), text.train[: 10 * 32 * 64 + 1], text.valid[:65])
    yield _alone("language model", "10 steps of 2,048 words", partial(fit, task, Schedule(1)))
    with TemporaryDirectory() as folder:
        np.save(f"{folder}/table.npy", torch.randn(2000, 128).numpy())
        yield Row(
            "graphsym audit",
            "2,000 x 128",
            run_command(*GRAPHSYM, "audit", f"{folder}/table.npy", "--out", f"{folder}/audit.png"),
        )


def _alone(work: str, size: str, job: Job) -> Row:
    return Row(work, size, race({work: job}, rounds=3)[work])


def _backward(layer: Callable[..., torch.Tensor], *inputs: Any) -> Job:
    return lambda: layer(*inputs).sum().backward()


def _layers(edges: int) -> Iterator[Row]:
    x, edge_index = molecule_like_graph(edges, _WIDTH)
    edge_pair, size = torch.randn(edges, 32), f"{edges:,} edges, width {_WIDTH}"
    for layer in (PairConv, PairAttentionConv):
        job = _backward(layer(_WIDTH, _WIDTH, 32), x, edge_index, edge_pair)
        yield _alone(f"PyG {layer.__name__} and gradient", size, job)
    sets = edges // 64**2
    bias = _backward(PairAttentionBias(_WIDTH, 4), torch.randn(sets, 64, _WIDTH))
    yield _alone("attention bias and gradient", f"{sets} sets of 64", bias)
    if importlib.util.find_spec("dgl") is None:
        yield Row("DGL", size, None, note="DGL is absent: install the dgl extra")
        return
    import dgl

    import graphsym.dgl

    graph = dgl.graph(tuple(edge_index), num_nodes=len(x))
    graph.ndata["x"] = x[:, :4].contiguous()
    yield _alone("DGL transform", f"4 x {edges:,}", partial(graphsym.dgl.AddPairFeatures().fit(graph), graph))
    for dgl_layer in (graphsym.dgl.PairConv, graphsym.dgl.PairAttentionConv):
        job = _backward(dgl_layer(_WIDTH, _WIDTH, 32), graph, x, edge_pair)
        yield _alone(f"DGL {dgl_layer.__name__} and gradient", size, job)


def _data_sets(settings: Settings) -> Iterator[Row]:
    root = data_folder(settings.data)
    loaders: dict[str, Job] = {
        "ogbg-molhiv": partial(OGBMolecules, "molhiv", root),
        "QM9": partial(QM9, root),
        "WikiText-2": partial(WikiText2, root),
    }
    for name, load in loaders.items():
        load()  # any download happens here
        with TemporaryDirectory() as folder, mock.patch.dict(os.environ, GRAPHSYM_CACHE=folder):
            yield Row("load, first time", name, once(load, 0.05))
        yield Row("load again", name, once(load, 0.05))

    dataset = OGBMolecules("molhiv", settings.data)
    yield _alone("AddAtomScalars", "one molecule", partial(AddAtomScalars().forward, dataset[0]))
    for copies in (1, 10):
        many = dataset[torch.arange(copies * len(dataset)) % len(dataset)]
        yield _alone(
            "fit a transform", f"{len(many):,} molecules", partial(AddPairFeatures("atom_scalars").fit, many)
        )
