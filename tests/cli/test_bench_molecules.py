import json

from graphsym.benchmarks import molecules


def test_ogb_reports_and_keeps_finished_runs(run_command, data_folder, tmp_path, monkeypatch):
    command = (
        "bench",
        "ogb",
        "--quick",
        "--dataset",
        "molfreesolv",
        "--epochs",
        2,
        "--data",
        data_folder,
        "--out",
        tmp_path,
    )
    code, out, _ = run_command(*command)
    runs = json.loads((tmp_path / "ogb.json").read_text())["runs"]
    assert code == 0
    assert [run["arm"] for run in runs] == ["neither", "both"]
    assert all(f"{run['test']:#.4g}" in out for run in runs)
    monkeypatch.delattr(molecules, "train_property_model")
    assert run_command(*command)[:2] == (0, out)


def test_a_mistake_is_one_line(run_command, tmp_path):
    code, _, error = run_command("bench", "qm9", "--target", "colour", "--out", tmp_path)
    assert code == 1
    assert error.count("\n") == 1
    assert "'colour'" in error
