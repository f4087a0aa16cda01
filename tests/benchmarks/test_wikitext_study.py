import itertools
import json
import math

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize, one_hot

from graphsym.benchmarks import wikitext
from graphsym.benchmarks.wikitext_arms import DEFAULT, proposed_penalty, uniformity_loss
from graphsym.benchmarks.wikitext_probe import ContextProbe
from graphsym.benchmarks.wikitext_report import best_weight, summarise, verdict


def runs_of(kind, weight, perplexities, ratio):
    part = {"log_energy": -30 + math.log(ratio), "distance": 0.0}
    shared = {"kind": kind, "weight": weight, "arm": f"{kind} {weight:g}" if weight else kind}
    shared |= {"test_perplexity": 1.0, "neighbour_overlap": 1.0, "probe_accuracy": 1.0}
    shared["energy"] = {"log_energy": part["log_energy"], "shared": part, "disjoint": part}
    return [shared | {"validation_perplexity": perplexity} for perplexity in perplexities]


def study_with(default_perplexity, default_ratio):
    return [
        *runs_of("free", 0, [99, 100, 101], 0.8),
        *runs_of("sphere", 0, [100], 1),
        *runs_of("penalty", 0.0001, [99], 0.9),
        *runs_of("penalty", 0.001, [100.5], 0.5),
        *runs_of("penalty", DEFAULT.weight, [default_perplexity], default_ratio),
        *runs_of("uniformity", 1, [102], 0.01),
    ]


@pytest.mark.parametrize(
    ("perplexity", "ratio", "criterion", "target", "best", "control"),
    [
        (101, 0.09, True, True, DEFAULT.weight, 0.1),
        (101, 0.2, True, False, DEFAULT.weight, 0.1),
        (101, 0.85, False, False, 0.001, 0.1),
        (103, 0.09, False, False, 0.001, None),
    ],
)
def test_the_verdict_weighs_energy_against_the_free_tables_spread(
    perplexity, ratio, criterion, target, best, control
):
    runs = study_with(perplexity, ratio)
    found = verdict(summarise(runs))
    assert (found["lower_energy_within_spread"], found["target_met"], best_weight(runs)) == (
        criterion,
        target,
        best,
    )
    assert found["disjoint_ratio"] == pytest.approx(ratio)
    assert found["uniformity_ratio_at_this_perplexity"] == pytest.approx(control)


def test_the_probe_rewards_context_and_not_identity():
    words = torch.arange(3, 303).repeat(2)
    probe = ContextProbe(torch.stack([words % 3, words], 1).flatten(), 303)
    assert probe.accuracy(one_hot(torch.arange(303) % 3).float()) > 0.98
    assert probe.accuracy(torch.eye(303)) < probe.majority + 0.05 < 0.4


def test_the_proposed_penalty_is_the_squared_mean_kernel_and_vanishes_on_a_wide_table():
    z = normalize(1 + 0.3 * torch.randn(5, 3))
    kernels = [
        (-(z[i] + z[j] - z[k] - z[m]).square().sum() / (2 * 0.2**2)).exp()
        for i, j, k, m in itertools.product(range(5), repeat=4)
        if {i, j} != {k, m}
    ]
    assert proposed_penalty(0, quadruples=50_000)(z, 0).item() == pytest.approx(
        np.mean(kernels) ** 2, rel=0.05
    )
    assert proposed_penalty(0)(torch.randn(1000, 128), 0) < 1e-20


def test_the_uniformity_loss_is_wang_and_isolas():
    table = torch.randn(30, 8)
    expected = torch.pdist(normalize(table)).square().mul(-2).exp().mean().log() / 2
    torch.testing.assert_close(uniformity_loss(0, tau=0.5)(table, 0), expected)


def test_the_command_runs_on_a_users_text_and_continues(run_command, tmp_path, monkeypatch):
    tiny = wikitext.Recipe(width=8, context=8, batch_size=8, learning_rate=0.03, timing_rounds=1)
    monkeypatch.setattr(wikitext, "QUICK", tiny)
    files = [tmp_path / name for name in ("train", "valid", "test")]
    for file, lines in zip(files, (40, 2, 3), strict=True):
        file.write_text("one two three four five six seven eight nine ten eleven twelve\n" * lines)
    command = ("bench", "wikitext", "--quick", "--text", *files, "--out", tmp_path / "out")
    code, printed, _ = run_command(*command)
    runs = json.loads((tmp_path / "out/wikitext.json").read_text())["runs"]
    assert code == 0
    assert {run["kind"] for run in runs} == {
        "free",
        "sphere",
        "penalty",
        "fixed tau",
        "as proposed",
        "uniformity",
    }
    assert len({(run["parameters"], run["steps"]) for run in runs}) == 1
    assert all(run["test_perplexity"] < 10 and f"{run['test_perplexity']:#.4g}" in printed for run in runs)
    assert (tmp_path / "out/wikitext.png").read_bytes().startswith(b"\x89PNG")

    monkeypatch.delattr(wikitext, "fit")
    assert run_command(*command)[:2] == (0, printed)
    files[1].write_text("other words")
    with pytest.raises(NameError, match="fit"):
        run_command(*command)
