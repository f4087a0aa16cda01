import json

import numpy as np
import pytest
from matplotlib.image import imread

from graphsym.benchmarks import arm_runs


def test_ogb_reports_and_keeps_finished_runs(run_command, data_folder, tmp_path, monkeypatch):
    command = ["bench", "ogb", "--quick", "--dataset", "molfreesolv", "--epochs", 2]
    command += ["--data", data_folder, "--out", tmp_path]
    code, out, _ = run_command(*command)
    saved = json.loads((tmp_path / "ogb.json").read_text())
    ours, control, ensemble = saved["rows"]
    assert code == 0
    assert [row["arm"] for row in saved["rows"]] == ["ours", "node-scalars", "default ensemble"]
    assert (saved["options"]["epochs"], ours["seeds"]) == (2, [0, 1])
    assert saved["environment"]["versions"]["torch"]
    assert control["gain"]["mean"] == pytest.approx(
        np.mean(control["test"]) - np.mean(ours["test"]), abs=1e-5
    )
    assert ensemble["parameters"] == 3 * ours["parameters"]
    assert all(f"{np.mean(row['test']):#.4g}" in out for row in saved["rows"])
    assert imread(tmp_path / "ogb.png").std() > 0
    monkeypatch.delattr(arm_runs, "train_property_model")
    assert run_command(*command)[:2] == (0, out)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("qm9 --target colour", "'colour'"),
        ("qm9 --size 0 --minutes 0", "nothing to run"),
        ("ogb --arm both", "'both'"),
    ],
)
def test_a_mistake_is_one_line(refusal, tmp_path, arguments, cause):
    assert cause in refusal("bench", *arguments.split(), "--out", tmp_path)
