"""The peers must do the same job as graphsym, or the ratios mean nothing."""

import json

import pytest
import torch
from torch_geometric.data import Batch

from graphsym import PairFeatures, log_additive_energy
from graphsym.benchmarks.speed import commands, peers
from graphsym.benchmarks.speed.race import Cost, Row, Settings, once
from graphsym.benchmarks.speed.run import cells


def test_monomials_are_the_unshrunk_features():
    a, b = torch.randn(2, 5000, 3, dtype=torch.float64)
    edge_index = torch.randint(5000, (2, 40))
    expected = PairFeatures(4, squash="sigmoid", shrinkage=0).fit(a, b).edges(a, edge_index)
    torch.testing.assert_close(
        peers.WhitenedMonomials(a, b, 4).edges(a, edge_index), expected, atol=1e-3, rtol=1e-3
    )


@pytest.mark.parametrize("tau", [0.2, 0.03])
def test_cdist_gives_the_same_energy(tau):
    table = torch.randn(9, 5, dtype=torch.float64)
    torch.testing.assert_close(peers.cdist_energy(table, tau), log_additive_energy(table, tau))


def test_gin_is_ogbs_published_model(esol):
    assert (
        sum(weight.numel() for weight in peers.GIN(300, 5).parameters()) == 1_885_206 + 300
    )  # one newer chiral code
    assert peers.GIN(8, 2)(Batch.from_data_list(list(esol[:3]))).shape == (3, 1)


def test_a_miss_is_called_a_miss():
    slow, fast = (Row("work", "", Cost(seconds, 0), "peer", Cost(1, 0), must=2) for seconds in (0.6, 0.4))
    assert {"1.67x", "2x MISSED"} <= set(cells(slow))
    assert {"2.5x", "2x met"} <= set(cells(fast))


def test_memory_is_what_the_job_adds():
    assert once(lambda: torch.ones(50 * 2**20)).megabytes == pytest.approx(200, abs=30)


def test_rows_say_when_chemprop_is_absent(data_folder):
    row = next(commands.rows(Settings(quick=True, data=data_folder, chemprop=None)))
    assert row.ratio is None
    assert "test rmse" in row.note
    assert "Chemprop is absent" in row.note


def test_the_command_prints_and_saves_ratios(run_command, data_folder, tmp_path):
    code, out, _ = run_command(
        "bench", "speed", "--quick", "--only", "transforms", "--data", data_folder, "--out", tmp_path
    )
    rows = json.loads((tmp_path / "transforms.json").read_text())["rows"]
    assert code == 0
    assert len(rows) == 2
    for row in rows:
        assert f"{row['peer']['seconds'] / row['ours']['seconds']:.3g}x" in out
