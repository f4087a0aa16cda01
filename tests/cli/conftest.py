"""Small files and models for the commands on a user's molecules.

The labels in `molecules.csv` are RDKit's Crippen logP and polar surface area.
"""

import csv
import json
from pathlib import Path

import pytest

SAVED = Path(__file__).parents[1] / "saved_models"


@pytest.fixture(scope="session")
def molecules_csv():
    return SAVED / "molecules.csv"


@pytest.fixture(scope="session")
def saved_model():
    """An ensemble of two, for `logp` and `tpsa`."""
    return max(SAVED.glob("format-*"))


@pytest.fixture(scope="session")
def read_rows():
    def read(path):
        with Path(path).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    return read


@pytest.fixture
def rows(read_rows, molecules_csv):
    return read_rows(molecules_csv)


@pytest.fixture
def write_rows(tmp_path):
    def write(rows, name="input.csv"):
        with (tmp_path / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        return tmp_path / name

    return write


@pytest.fixture
def write_sdf(tmp_path):
    """Write RDKit molecules, each with a dictionary of fields."""
    from rdkit import Chem

    def write(mols, rows, name="input.sdf"):
        with Chem.SDWriter(str(tmp_path / name)) as writer:
            for mol, row in zip(mols, rows, strict=True):
                for field, value in row.items():
                    mol.SetProp(field, value)
                writer.write(mol)
        return tmp_path / name

    return write


@pytest.fixture
def without_plots(monkeypatch):
    """Drawing takes longer than training on these files."""
    monkeypatch.setattr("graphsym.training.plots.to_png", lambda figure: b"")


@pytest.fixture
def train(run_command, tmp_path):
    """Train for two epochs; returns the folder, its metrics and what was printed."""

    def run(file, *options, out="model"):
        code, printed, error = run_command("train", file, "--epochs", 2, "--out", tmp_path / out, *options)
        assert (code, error) == (0, "")
        return tmp_path / out, json.loads((tmp_path / out / "metrics.json").read_text()), printed

    return run


@pytest.fixture
def predict(run_command, read_rows, tmp_path):
    def run(model, file, *options):
        out = tmp_path / "predicted.csv"
        code, _, error = run_command("predict", model, file, "--out", out, "--overwrite", *options)
        assert (code, error) == (0, "")
        return read_rows(out)

    return run


@pytest.fixture
def refusal(run_command):
    """The message of a command that must fail with one line."""

    def run(*arguments):
        code, _, error = run_command(*arguments)
        assert code != 0
        assert error.startswith("error: ")
        assert error.count("\n") == 1
        return error

    return run
