import json

import pytest
import torch
from matplotlib.image import imread

from graphsym.benchmarks.two_body import study
from graphsym.benchmarks.two_body.functions import FUNCTIONS
from graphsym.benchmarks.two_body.training import StackedRegression
from graphsym.training.loop import Schedule, fit


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_is_symmetric_on_its_range(name):
    function = FUNCTIONS[name]
    ends, values = function.sample(200, torch.Generator().manual_seed(0))
    assert function.low <= ends.min() < ends.max() <= function.high
    assert values.std() > 0
    torch.testing.assert_close(function.formula(*ends.flip(0)).squeeze(1), values)


def test_stacked_networks_do_not_affect_each_other():
    inputs, curves = torch.randn(2, 50, 3), []
    for neighbour in (1, -100):
        labels = inputs.sum(2) * torch.tensor([[1], [neighbour]])
        torch.manual_seed(0)
        task = StackedRegression({"train": inputs, "valid": inputs}, {"train": labels, "valid": labels})
        fit(task, Schedule(3, 0.01, max_gradient_norm=None))
        curves.append(torch.stack(task.curves))
    assert torch.equal(curves[0][:, 0], curves[1][:, 0])
    assert curves[0][-1, 0] < curves[0][0, 0]


def test_the_command_chooses_on_validation_and_keeps_finished_runs(run_command, tmp_path, monkeypatch):
    monkeypatch.setattr(study, "LEARNING_RATES", (0.003, 0.03))
    command = ("bench", "two-body", "--size", 64, "--seeds", 2, "--steps", 20, "--out", tmp_path)
    code, printed, _ = run_command(*command)
    assert code == 0
    results = json.loads((tmp_path / "two-body.json").read_text())["results"]
    tried = [
        run for path in (tmp_path / "runs").iterdir() for run in json.loads(path.read_text())["networks"]
    ]
    assert len(results) == len(study.ARMS) * len(FUNCTIONS) * 2
    for result in results:
        rivals = [run for run in tried if all(run[key] == result[key] for key in ("arm", "function", "seed"))]
        assert result["valid"] == min(run["valid"] for run in rivals)
        assert result["parameters"] == pytest.approx(2000, rel=0.01)
        assert (result["swap_difference"] > 0) == (result["arm"] in ("raw", "as-proposed"))
    assert imread(tmp_path / "two-body.png").std() > 0
    monkeypatch.delattr(study, "fit")
    assert run_command(*command)[:2] == (0, printed)
