"""Two real processes, joined by gloo on the loopback interface."""

import os
import socket
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch_geometric.data import Data

from graphsym import InputError, PairFeatures
from graphsym.models import PairEncoder
from graphsym.transforms import AddPairFeatures

PAIRS = torch.randn(2, 4000, 2, generator=torch.Generator().manual_seed(0))
PAIRS[:, 3000:] += 8
SHARDS = PAIRS.split(3000, dim=1)
GRAPHS = [Data(x=shard[0], edge_index=torch.arange(len(shard[0])).view(2, -1)) for shard in SHARDS]


def scenarios(rank):
    group, shard = dist.group.WORLD, SHARDS[rank]
    torch.manual_seed(0)
    encoder = PairEncoder(2, 1, num_scalars=2)

    def fit(*pairs, **options):
        return PairFeatures(**options).fit(*pairs, group=group)

    # Failures come first: the ranks must still be in step after them.
    return {
        "nan": lambda: fit(*(shard * torch.nan if rank else shard)),
        "columns": lambda: fit(*shard[:, :, rank:]),
        "options": lambda: fit(*shard, degree=3 + rank),
        "all empty": lambda: fit([]),
        "lone refit": lambda: encoder.refit(tuple(shard)),
        "alone": lambda: PairFeatures().fit(*shard) if rank else PairFeatures(),
        "whole": lambda: fit(*shard),
        "first empty": lambda: fit([tuple(shard)] * rank),
        "capped": lambda: fit(*shard, squash="sigmoid", max_pilot=400),
        "transform": lambda: AddPairFeatures().fit(GRAPHS[rank], group=group),
        "refit": lambda: encoder.refit(tuple(shard), group=group),
    }


def run_rank(rank, folder):
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = next(n for _, n in socket.if_nameindex() if n.startswith("lo"))
    dist.init_process_group("gloo", (folder / "store").as_uri(), timedelta(seconds=120), 2, rank)
    results = {}
    for name, scenario in scenarios(rank).items():
        try:
            results[name] = scenario().state_dict()
        except InputError as error:
            results[name] = str(error)
    torch.save(results, folder / f"{rank}.pt")
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    folder = tmp_path_factory.mktemp("ranks")
    PairFeatures().fit(*PAIRS)  # the children inherit the loaded kernel
    torch.multiprocessing.start_processes(run_rank, (folder,), nprocs=2, start_method="fork")
    return [torch.load(folder / f"{rank}.pt") for rank in (0, 1)]


def refitted():
    torch.manual_seed(0)
    return PairEncoder(2, 1, num_scalars=2).refit(tuple(PAIRS))


@pytest.mark.parametrize(
    ("name", "in_one_process"),
    [
        ("whole", lambda: PairFeatures().fit(*PAIRS)),
        ("first empty", lambda: PairFeatures().fit(*SHARDS[1])),
        ("transform", lambda: AddPairFeatures().fit(GRAPHS)),
        ("refit", refitted),
    ],
)
def test_every_rank_gets_the_fit_of_all_the_data(ranks, name, in_one_process):
    torch.testing.assert_close(ranks[0][name], ranks[1][name], atol=0, rtol=0)
    torch.testing.assert_close(ranks[0][name], in_one_process().state_dict())


def test_a_capped_pilot_weighs_shards_by_their_size(ranks):
    torch.testing.assert_close(ranks[0]["capped"], ranks[1]["capped"], atol=0, rtol=0)
    means = ranks[0]["capped"]["squash_table"][:, 0, 0]  # equal shares would give 4, not 2
    torch.testing.assert_close(means, PAIRS.mean((0, 1)).double(), atol=0.15, rtol=0)


def test_without_a_group_one_rank_fits_alone(ranks):
    torch.testing.assert_close(ranks[1]["alone"], PairFeatures().fit(*SHARDS[1]).state_dict())


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("nan", "on rank 1: the pilot's scalars must be finite"),
        ("columns", "different numbers of columns"),
        ("options", "different options"),
        ("all empty", "empty"),
        ("lone refit", "drift apart"),
    ],
)
def test_bad_input_on_any_rank_stops_all(ranks, name, cause):
    assert ranks[0][name] == ranks[1][name]
    assert cause in ranks[0][name]
