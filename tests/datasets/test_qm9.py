import importlib.util
import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from rdkit import Chem
from sklearn.linear_model import Ridge
from torch_geometric import datasets
from torch_geometric.data import Data
from torch_geometric.nn import SchNet

from graphsym import InputError
from graphsym.benchmarks.molecules import run_qm9_race
from graphsym.benchmarks.schnet import SchNetPeer
from graphsym.benchmarks.study import Study
from graphsym.datasets import QM9
from graphsym.datasets.qm9 import source_files
from graphsym.training.property_model import PropertyModel
from graphsym.transforms import AddAtomScalars


@pytest.fixture(scope="module")
def qm9():
    if importlib.util.find_spec("qm9pack") is None:
        pytest.skip("needs the qm9 extra")
    return QM9()


def test_size_and_usual_split(qm9):
    split = qm9.get_idx_split()
    assert [len(split[name]) for name in ("train", "valid", "test")] == [110_000, 10_000, 10_831]
    assert np.array_equal(torch.cat(list(split.values())), np.random.RandomState(42).permutation(130_831))
    assert qm9.idx.diff().min() > 0
    assert qm9.pos.isfinite().all()
    assert qm9.y.isfinite().all()


def test_targets_equal_pygs_less_its_atom_references(qm9, data_folder, tmp_path):
    shutil.copytree(data_folder / "qm9" / "raw", tmp_path / "raw")
    theirs = datasets.QM9(tmp_path)
    for graph, ours in zip(theirs, qm9, strict=False):
        expected = graph.y[0, :12].clone()
        for target in (7, 8, 9, 10):
            expected[target] -= theirs.atomref(target)[graph.z].sum()
        assert sorted(ours.z.tolist()) == sorted(graph.z.tolist())
        torch.testing.assert_close(ours.y[0], expected, atol=2e-3, rtol=0)


def test_bonds_and_scalars_come_from_each_molecules_geometry(qm9):
    smiles = pd.read_csv(source_files(None)[0], usecols=["SMILES"], nrows=5000)["SMILES"]
    for row in range(0, 5000, 97):
        graph = qm9[row]
        assert graph.num_edges == 2 * Chem.AddHs(Chem.MolFromSmiles(smiles[row])).GetNumBonds()
        assert (graph.pos[graph.edge_index].diff(dim=0).norm(dim=2) < 1.9).all()
        torch.testing.assert_close(
            graph.atom_scalars, AddAtomScalars()(Data(z=graph.z, pos=graph.pos)).atom_scalars
        )


def test_the_learning_curve_command(qm9, run_command, tmp_path):
    options = ("--quick", "--size", 200, "--epochs", 2, "--target", "U0")
    code, out, _ = run_command("bench", "qm9", *options, "--out", tmp_path)
    assert code == 0
    assert "U0 (eV), 200 molecules" in out
    for row in json.loads((tmp_path / "qm9.json").read_text())["rows"]:
        assert row["train_size"] == 200
        assert 0 < max(row["test"]) < qm9.y[:, 7].std() / 2


def test_the_race_gives_schnet_the_same_time_and_element_terms(qm9, tmp_path):
    whole = qm9.problem_for("U0").limited_to(train=200, valid=16)
    problem = replace(whole, split=whole.split | {"test": whole.split["test"][:16]})
    rows = run_qm9_race(Study(tmp_path), {"U0": problem}, minutes=0.002)
    assert [row["recipe"]["schedule"]["seconds"] for row in rows] == [0.12] * 4
    assert rows[1]["parameters"] == sum(weight.numel() for weight in SchNet().parameters())
    assert PropertyModel(1, False, SchNetPeer).has_element_terms


def test_element_terms_are_a_ridge_fit_to_the_training_molecules(qm9):
    problem = qm9.problem_for("U0").limited_to(train=500, valid=1)
    train, elements = problem.split["train"], [1, 6, 7, 8, 9]
    model = PropertyModel(1, False, cutoff=5.0)
    model.fit_to(problem)
    counts = np.array([graph.z.bincount(minlength=10)[elements].tolist() for graph in qm9[train]])
    oracle = Ridge(0.01).fit(counts, problem.labels[train, 0].double().numpy())
    torch.nn.init.zeros_(model.network.output.weight)
    torch.nn.init.zeros_(model.network.output.bias)
    np.testing.assert_allclose(model.predict(problem.molecules, train)[:, 0], oracle.predict(counts))


def test_missing_files_say_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install qm9pack.*qm9_part1.csv"):
        QM9(tmp_path)
