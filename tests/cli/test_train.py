import numpy as np
import pytest
from matplotlib.image import imread
from rdkit import Chem
from rdkit.Chem import AllChem
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles
from safetensors.numpy import load_file
from scipy.spatial.transform import Rotation
from sklearn.metrics import average_precision_score, roc_auc_score, root_mean_squared_error

from graphsym.training import SavedModel

BY_COLUMN = ("--split-column", "split")


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def scored(scorer, rows, target):
    known = [row for row in rows if row["split"] == "test" and row[target]]
    return scorer([float(row[target]) for row in known], [float(row[f"{target}_pred"]) for row in known])


def test_an_ensembles_metrics_are_those_of_predict(train, predict, read_rows, molecules_csv):
    model, metrics, _ = train(molecules_csv, "--target", "logp", "tpsa", *BY_COLUMN, "--ensemble", 2)
    predicted = predict(model, molecules_csv)
    errors = [scored(root_mean_squared_error, predicted, target) for target in ("logp", "tpsa")]
    assert metrics["test"]["rmse"] == pytest.approx(np.mean(errors), rel=1e-5)
    assert metrics["test"]["targets"]["tpsa"]["rmse"] == pytest.approx(errors[1], rel=1e-5)
    assert all(float(row["logp_std"]) > 0 for row in predicted)
    held_out = read_rows(model / "predictions.csv")
    assert sorted(row["id"] for row in held_out) == [r["id"] for r in predicted if r["split"] != "train"]
    assert scored(root_mean_squared_error, held_out, "logp") == pytest.approx(errors[0], rel=1e-5)
    for plot in ("learning_curve.png", "parity.png"):
        assert imread(model / plot).std() > 0


def test_words_mean_classification_and_names_stay_text(train, predict, rows, write_rows):
    name = r"$\notmath{$ [bold]活性"
    model, metrics, printed = train(
        write_rows([row | {name: str(row["greasy"] == "1")} for row in rows]), "--target", name, *BY_COLUMN
    )
    predicted = [row | {"greasy_pred": row[f"{name}_pred"]} for row in predict(model, write_rows(rows))]
    assert metrics["test"]["roc_auc"] == pytest.approx(scored(roc_auc_score, predicted, "greasy"))
    assert metrics["test"]["ap"] == pytest.approx(scored(average_precision_score, predicted, "greasy"))
    assert name in printed
    assert imread(model / "roc.png").std() > 0


@pytest.mark.usefixtures("without_plots")
class TestWithoutPlots:
    def test_the_task_can_be_stated(self, train, molecules_csv):
        assert "rmse" in train(molecules_csv, "--target", "greasy", "--task", "regression")[1]["test"]

    def test_the_seed_decides_and_held_out_rows_fit_nothing(self, train, molecules_csv, rows, write_rows):
        options = ("--target", "logp", *BY_COLUMN, "--epochs", 1)
        spoiled = [r if r["split"] == "train" else r | {"smiles": "C[Se]Br", "logp": "900"} for r in rows]
        first = train(molecules_csv, *options, out="first")[0]
        assert weights(first) == weights(train(write_rows(spoiled), *options, out="spoiled")[0])
        assert weights(first) != weights(train(molecules_csv, *options, "--seed", 1, out="other")[0])

    def test_scaffolds_stay_on_one_side(self, train, read_rows, molecules_csv, rows):
        model, metrics, _ = train(molecules_csv, "--target", "logp")
        splits = {row["id"]: row["split_2"] for row in read_rows(model / "predictions.csv")}
        pairs = {(MurckoScaffoldSmiles(row["smiles"]), splits.get(row["id"], "train")) for row in rows}
        assert len(pairs) == len(dict(pairs))
        assert metrics["rows"] == {"train": 48, "valid": 6, "test": 6, "skipped": 0}

    def test_repeats_of_a_molecule_stay_on_one_side_of_a_random_split(
        self, train, read_rows, rows, write_rows
    ):
        repeats = [row | {"smiles": Chem.CanonSmiles(row["smiles"])} for row in rows]
        model, *_ = train(write_rows(rows + repeats), "--target", "logp", "--split", "random")
        held_out = [(row["id"], row["split_2"]) for row in read_rows(model / "predictions.csv")]
        assert len(held_out) == 24
        assert all(held_out.count(pair) == 2 for pair in held_out)

    def test_unreadable_rows_are_counted_and_listed(
        self, train, refusal, read_rows, rows, write_rows, tmp_path
    ):
        clean = train(write_rows(rows), "--target", "logp", out="clean")[0]
        units = dict.fromkeys(rows[0], "") | {"logp": "log units"}
        bad = [rows[0] | {"smiles": smiles} for smiles in ("CC O", "=cmd()", "C" * 2001)]
        file = write_rows([units, *rows[:5], *bad, rows[0] | {"logp": "NA"}, *rows[5:]])
        model, metrics, printed = train(file, "--target", "logp")
        assert weights(model) == weights(clean)
        assert "Skipped 5 row" in printed
        assert metrics["rows"]["skipped"] == 5
        listed = read_rows(model / "skipped.csv")
        assert [row["row"] for row in listed] == ["2", "8", "9", "10", "11"]
        assert listed[2]["smiles"] == "'=cmd()"
        assert "2,001 atoms" in listed[3]["error"]
        message = refusal("train", file, "--target", "logp", "--strict", "--out", tmp_path / "strict")
        assert "row 2, column 'smiles': the SMILES is blank" in message
        assert not (tmp_path / "strict").exists()

    def test_one_class_in_validation_and_a_leftover_row(self, train, rows, write_rows):
        kept = [row for row in rows if row["split"] == "train"][:33]
        kept += [row | {"greasy": "1"} for row in rows if row["split"] == "val"]
        _, metrics, printed = train(write_rows(kept), "--target", "greasy", *BY_COLUMN)
        assert "only one class in the valid split" in printed
        assert metrics["valid"]["roc_auc"] is None
        assert metrics["rows"]["train"] == 33
        assert "test" not in metrics

    def test_a_split_column_without_validation_rows(self, train, rows, write_rows):
        rows = [row | {"split": " Test" if row["split"] == "test" else "TRAIN"} for row in rows]
        _, metrics, printed = train(
            write_rows([*rows, rows[0] | {"split": "train"}]), "--target", "logp", *BY_COLUMN
        )
        assert metrics["rows"] == {"train": 44, "valid": 5, "test": 12, "skipped": 0}
        assert "1 test molecule(s) in training too" in printed

    def test_nothing_is_replaced_unasked(self, train, refusal, molecules_csv):
        model, *_ = train(molecules_csv, "--target", "logp")
        (model / "notes.txt").write_text("mine")
        before, again = weights(model), ("train", molecules_csv, "--epochs", 2, "--out", model, "--target")
        assert "--overwrite" in refusal(*again, "greasy")
        assert "differs in its data" in refusal(*again, "greasy", "--resume")
        assert "own input" in refusal("train", model / "predictions.csv", *again[2:], "logp", "--overwrite")
        train(molecules_csv, "--target", "logp", "--resume")
        assert weights(model) == before
        train(molecules_csv, "--target", "greasy", "--overwrite")
        assert SavedModel.load(model).targets == ["greasy"]
        assert {path.name for path in model.iterdir()} & {"notes.txt", "parity.png"} == {"notes.txt"}

    def test_3d_reads_shape_but_not_pose_order_or_hydrogens(
        self, train, predict, refusal, rows, write_sdf, molecules_csv
    ):
        rows = [row for row in rows if "." not in row["smiles"]][:24]
        mols = [Chem.AddHs(Chem.MolFromSmiles(row.pop("smiles"))) for row in rows]
        for mol in mols:
            AllChem.EmbedMolecule(mol, randomSeed=1)
        model, *_ = train(write_sdf(mols, rows), "--target", "logp", *BY_COLUMN, "--3d")
        moved, stretched = Chem.RemoveHs(mols[3]), Chem.Mol(mols[3])
        moved = Chem.RenumberAtoms(moved, list(reversed(range(moved.GetNumAtoms()))))
        turn = Rotation.from_rotvec([1, 2, 3]).apply
        for mol, change in ((moved, lambda xyz: turn(xyz) + 500), (stretched, lambda xyz: 1.2 * xyz)):
            for index, position in enumerate(change(mol.GetConformer().GetPositions())):
                mol.GetConformer().SetAtomPosition(index, position.tolist())
        file = write_sdf([mols[3], moved, stretched, Chem.MolFromSmiles("CCO")], [{}] * 4)
        *solid, flat = predict(model, file)
        first, same, other = (float(row["logp_pred"]) for row in solid)
        assert abs(same - first) < 1e-5 < 1e-4 < abs(other - first)
        assert "2D drawing" in flat["error"]
        assert "needs an SDF" in refusal("predict", model, molecules_csv, "--out", model / "new.csv")

    def test_an_arm_reaches_the_saved_network(self, train, molecules_csv):
        model, *_ = train(molecules_csv, "--target", "logp", "--arm", "neither")
        assert not any("whitening" in name for name in load_file(model / "model.safetensors"))
        assert SavedModel.load(model).members[0].network.pairs is None


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"logp": "<5"}, "logp", "row 5, column 'logp': '<5' is a bound"),
        ({"logp": "1,234"}, "logp", "row 5, column 'logp': '1,234' is ambiguous"),
        ({"split": "trian"}, "logp --split-column split", "row 5, column 'split': 'trian' is not"),
        ({}, "logd", "no column 'logd'; it has 'id', 'smiles', 'logp'"),
        ({}, "logp LOGP", "only once"),
        ({}, "logp greasy", "'greasy' holds two classes but 'logp' holds measurements"),
        ({}, "logp --task classification", "needs two classes"),
        ({}, "logp --3d", "needs an SDF"),
        ({}, "logp --split random --split-column split", "not both"),
        ({}, "logp --epochs 0", "--epochs"),
        ({}, "logp --epoch 3", "No such option"),
    ],
)
def test_mistakes_get_one_line(refusal, rows, write_rows, tmp_path, change, options, message):
    rows[3] |= change
    assert message in refusal(
        "train", write_rows(rows), "--out", tmp_path / "out", "--target", *options.split()
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            lambda rows: [r | {"smiles": "C" * int(r["id"])} for r in rows],
            "1 scaffold(s) of these molecules cannot",
        ),
        (lambda rows: rows[::30], "too few"),
        (lambda rows: [r | {"logp": "1"} for r in rows], "only one class in the training rows"),
        (lambda rows: [r | {"logp": ""} for r in rows], "no label"),
        (lambda rows: [r | {"parent smiles": "CC"} for r in rows], "'smiles', 'parent smiles'; choose with"),
    ],
)
def test_hopeless_files_are_explained_before_training(refusal, rows, write_rows, tmp_path, edit, message):
    assert message in refusal("train", write_rows(edit(rows)), "--target", "logp", "--out", tmp_path / "out")


@pytest.mark.usefixtures("without_plots")
def test_a_real_assay_is_learned(train, predict, data_folder):
    file = data_folder / "molecules" / "freesolv.csv"
    model, metrics, _ = train(file, "--target", "y", "--split", "random", "--epochs", 8)
    assert metrics["test"]["rmse"] < 0.6 * np.std([float(row["y"]) for row in predict(model, file)])
