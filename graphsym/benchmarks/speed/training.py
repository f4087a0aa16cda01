"""Training the molecular network: batching, forward, backward and the optimiser, over the same molecules."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode
from torch_geometric.data import Batch, Dataset
from torch_geometric.loader import DataLoader

from graphsym.benchmarks.controls import ARMS, OURS
from graphsym.benchmarks.schnet import SchNetPeer
from graphsym.benchmarks.speed.peers import GIN
from graphsym.benchmarks.speed.race import Job, Row, Settings, product_seconds, race
from graphsym.datasets.ogb import OGBMolecules
from graphsym.datasets.problem import PropertyProblem
from graphsym.datasets.qm9 import QM9
from graphsym.models.molecule_inputs import RADIAL_FUNCTIONS
from graphsym.training.loop import fit
from graphsym.training.property import PropertyTask
from graphsym.training.property_model import PropertyModel
from graphsym.training.recipe import default_recipe

_BATCHES = 32


def rows(settings: Settings) -> Iterator[Row]:
    batches, rounds = (4, 1) if settings.quick else (_BATCHES, 3)
    dataset = OGBMolecules("molesol" if settings.quick else "molhiv", settings.data)
    yield _cost_of_the_ideas(dataset.name, dataset.problem, batches)
    problem = dataset.problem.limited_to(train=128 * batches // 2, valid=1)
    gin = GIN(128, 5)
    loss: Any = F.binary_cross_entropy_with_logits if problem.is_classification else F.mse_loss
    peer = _peer_epoch(gin, lambda batch: loss(gin(batch), batch.y), dataset[problem.split["train"]], 128)
    ours = _epoch(problem, {"width": 128, "depth": 5}, 128)
    yield _against(f"{dataset.name}, 5 x 128", problem, ours, "OGB's GIN", peer, 2, rounds)
    if settings.quick:
        return

    yield _cost_of_the_ideas("molesol", OGBMolecules("molesol", settings.data).problem, batches)
    qm9 = QM9(settings.data)
    whole = qm9.problem_for("gap")
    yield _cost_of_the_ideas("QM9", whole, batches)
    recipe = default_recipe(whole)
    problem = whole.limited_to(train=recipe.batch_size * batches, valid=1)
    width, depth, cutoff = (recipe.network[name] for name in ("width", "depth", "cutoff"))
    schnet = SchNetPeer(1, width, depth, RADIAL_FUNCTIONS, cutoff).schnet
    gap = qm9.target_names.index("gap")
    peer = _peer_epoch(
        schnet,
        lambda batch: F.l1_loss(schnet(batch.z, batch.pos, batch.batch)[:, 0], batch.y[:, gap]),
        qm9[problem.split["train"]],
        recipe.batch_size,
    )
    ours = _epoch(problem, recipe.network, recipe.batch_size)
    yield _against(f"QM9, {depth} x {width}", problem, ours, "PyG's SchNet", peer, 2.5, rounds)


def _cost_of_the_ideas(name: str, whole: PropertyProblem, batches: int) -> Row:
    recipe = default_recipe(whole)
    problem = whole.limited_to(train=recipe.batch_size * batches, valid=1)
    costs = race(
        {
            arm: _epoch(problem, recipe.network | ARMS[arm].network, recipe.batch_size)
            for arm in (OURS, "neither")
        },
        3 if batches < _BATCHES else 21,  # a difference of a tenth needs many rounds
    )
    return Row(
        "training, both ideas on", _size(name, problem), costs[OURS], "both off", costs["neither"], 1 / 1.15
    )


def _against(
    name: str, problem: PropertyProblem, ours: Job, peer_name: str, peer: Job, must: float, rounds: int
) -> Row:
    with FlopCounterMode(display=False) as counter:
        ours()
    costs, floor = race({"ours": ours, "peer": peer}, rounds), product_seconds(counter.get_total_flops())
    return Row("training", _size(name, problem), costs["ours"], peer_name, costs["peer"], must, floor)


def _size(name: str, problem: PropertyProblem) -> str:
    return f"{name}, {len(problem.split['train']):,} molecules"


def _epoch(problem: PropertyProblem, network: dict[str, Any], batch_size: int) -> Job:
    model = PropertyModel(1, problem.is_classification, **network)
    model.fit_to(problem)
    return partial(
        fit, PropertyTask(model, problem, batch_size, seed=0), default_recipe(problem, epochs=1).schedule
    )


def _peer_epoch(model: nn.Module, loss: Callable[[Batch], Tensor], graphs: Dataset, batch_size: int) -> Job:
    loader = DataLoader(graphs, batch_size, shuffle=True)
    optimiser = torch.optim.Adam(model.parameters(), fused=torch.__version__ >= "2.4")

    def epoch() -> None:
        for batch in loader:
            optimiser.zero_grad()
            loss(batch).backward()
            optimiser.step()

    return epoch
