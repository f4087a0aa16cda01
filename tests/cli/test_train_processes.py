"""Training in real processes: killed and resumed, and shared under torchrun."""

import json
import os
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.usefixtures("without_plots")


def test_a_killed_run_resumes_to_the_same_model(train, refusal, molecules_csv, tmp_path, monkeypatch):
    import torch

    from graphsym.training.checkpoint import read_checkpoint
    from graphsym.training.property import PropertyTask

    options = ["--target", "logp", "--ensemble", "2", "--epochs", "15"]
    unbroken, expected, _ = train(molecules_csv, *options, out="unbroken")
    arguments = ["train", str(molecules_csv), *options, "--out", str(tmp_path / "killed")]
    checkpoint = tmp_path / "killed" / "unfinished-run" / "member-1.safetensors"
    environment = os.environ | {
        "OMP_NUM_THREADS": str(torch.get_num_threads()),
        "PYTHONPROFILEIMPORTTIME": "1",
    }
    with (
        (tmp_path / "imports").open("w") as imports,
        subprocess.Popen(
            [sys.executable, "-m", "graphsym", *arguments], env=environment, stderr=imports
        ) as process,
    ):
        while not checkpoint.exists() and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    imported = {line.rpartition("|")[2].strip() for line in (tmp_path / "imports").read_text().splitlines()}
    assert "torch" in imported
    assert not imported & {"torch_geometric", "torch._dynamo", "sklearn", "pandas"}  # each costs a second

    assert "--resume" in refusal(*arguments)
    assert "differs in its schedule" in refusal(*arguments, "--resume", "--epochs", 16)
    done, epochs_run, batches = len(read_checkpoint(checkpoint)[1]["validation"]), [], PropertyTask.batches
    monkeypatch.setattr(PropertyTask, "batches", lambda task, n: epochs_run.append(n) or batches(task, n))
    resumed, metrics, _ = train(molecules_csv, *options, "--resume", out="killed")
    assert epochs_run == list(range(done, 15))
    assert metrics == expected
    for name in ("model.safetensors", "predictions.csv"):
        assert (resumed / name).read_bytes() == (unbroken / name).read_bytes()
    assert not checkpoint.parent.exists()


def test_two_processes_take_the_steps_of_one(train, read_rows, rows, write_rows, tmp_path, monkeypatch):
    # SOAP would magnify the rounding in the summed gradients within these few steps; unrotated, it is AdamW.
    monkeypatch.setattr("graphsym.training.optimiser._SIDES_TO_ROTATE", ())
    (tmp_path / "unrotated.py").write_text(
        "from graphsym.cli.main import main; from graphsym.training import optimiser\n"
        "optimiser._SIDES_TO_ROTATE = (); main()"
    )
    # One test row leaves a rank nothing to score; the blanks give the ranks unequal numbers of labels.
    file = write_rows([rows[0], *(row for row in rows[2:] if row["split"] != "test")])
    options = ["--target", "logp", "tpsa", "--split-column", "split", "--epochs", "3"]
    alone, expected, _ = train(file, *options)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    command = [*launcher, tmp_path / "unrotated.py", "train", file, *options, "--out", tmp_path / "shared"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(command, env=os.environ | loopback, capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Regression of") == result.stdout.count("Scores on") == 1
    metrics = json.loads((tmp_path / "shared" / "metrics.json").read_text())
    assert metrics["valid"]["rmse"] == pytest.approx(expected["valid"]["rmse"], rel=1e-4)
    one, two = (read_rows(folder / "predictions.csv") for folder in (alone, tmp_path / "shared"))
    assert [row["id"] for row in two] == [row["id"] for row in one]
    assert [float(r["logp_pred"]) for r in two] == pytest.approx(
        [float(r["logp_pred"]) for r in one], abs=1e-3
    )
