import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from rdkit import Chem

from graphsym.training import SavedModel
from graphsym.training.saved_model import FORMAT_VERSION

ADDED = ["logp_pred", "tpsa_pred", "logp_std", "tpsa_std", "error"]


def numbers(rows):
    return np.array([[float(row[name] or "nan") for name in ADDED[:-1]] for row in rows])


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_model_of_each_format_still_predicts_the_same(predict, read_rows, molecules_csv, version):
    folder = molecules_csv.parent / f"format-{version}"
    expected = numbers(read_rows(folder / "expected.csv"))
    np.testing.assert_allclose(numbers(predict(folder, molecules_csv)), expected, atol=1e-3)


def test_every_row_keeps_its_place_and_its_text(predict, saved_model, write_rows):
    cases = {
        "not_a_smiles": "not valid",
        "CCO": "",
        "CC O": "text after a space",
        "CCO\N{EN DASH}C": "foreign character",
        "C[C@H](N)O |&1:1|": "",
        "": "blank",
        "C(C)(C)(C)(C)C": "valence",
        "C" * 2001: "2,001 atoms",
        "C" * 200_000: "the limit is 2,000 atoms",
        "C1CC1" * 201: "201 rings",
    }
    typed = ["007", " 1.50 ", "1e5", 'a "b", c', "two\nlines", "-3,5", "-", "NA", "Zoë", "+1"]
    rows = [{"id": text, "smiles": smiles} for text, smiles in zip(typed, cases, strict=True)]
    predicted = predict(saved_model, write_rows(rows))
    assert list(predicted[0]) == ["id", "smiles", *ADDED]
    for row, result, cause in zip(rows, predicted, cases.values(), strict=True):
        assert row.items() <= result.items()
        assert cause in result["error"]
        assert bool(result["error"]) == bool(cause) != bool(result["logp_pred"])


def test_odd_molecules_are_predicted_and_unseen_elements_flagged(predict, saved_model, write_rows):
    unseen = {
        "C": "",
        "[Na+].[Cl-]": "",
        "[13CH3]O": "",
        "C[Se]C": "Se",
        "[Fe+2].[Hg]": "Fe, Hg",
        "[He]": "He",
    }
    unseen |= {"[2H]O[2H]": "H", "[H][H]": "H", "*CC": "*", "N->[Pt](Cl)Cl": "Pt", "C" * 2000: ""}
    predicted = predict(saved_model, write_rows([{"smiles": smiles} for smiles in unseen]))
    assert np.isfinite(numbers(predicted)).all()
    flags = [symbols and f"unreliable: {symbols} not seen in training" for symbols in unseen.values()]
    assert [row["error"] for row in predicted] == flags


def test_one_molecule_gets_one_prediction(predict, saved_model, write_rows, write_sdf, tmp_path):
    smiles = "C/C=C/[C@@H](N)c1c[nH]c2ccccc12"
    mol = Chem.MolFromSmiles(smiles)
    mapped = Chem.AddHs(mol)
    for atom in mapped.GetAtoms():
        atom.SetAtomMapNum(50 - atom.GetIdx())
    forms = [
        *Chem.MolToRandomSmilesVect(mol, 3, randomSeed=1),
        Chem.MolToSmiles(mol, kekuleSmiles=True),
        Chem.MolToSmiles(Chem.AddHs(mol)),
        Chem.MolToSmiles(mapped),
    ]
    (tmp_path / "one.smi").write_text(f"{smiles}\tthe only row\n")
    (alone,) = predict(saved_model, tmp_path / "one.smi")
    assert alone["name"] == "the only row"
    *crowd, mirrored = predict(
        saved_model, write_rows([{"smiles": s} for s in [*forms, smiles.replace("@@", "@")]])
    )
    drawn = predict(saved_model, write_sdf([mol, Chem.AddHs(mol)], [{}, {}]))
    np.testing.assert_allclose(numbers(crowd + drawn), numbers([alone] * 8), atol=1e-4)
    assert abs(numbers([mirrored]) - numbers([alone])).max() > 1e-3


def test_formulas_are_quoted_and_taken_names_kept(predict, saved_model, write_rows):
    cells = ["=1+1", "+cmd|' /C calc'!A0", "-2+3", "@SUM(A1)", "\t=A1", "(+)-limonene"]
    predicted = predict(saved_model, write_rows([{"smiles": "CC", "=A1": c, "error": "0.1"} for c in cells]))
    assert [row["'=A1"] for row in predicted] == [*(f"'{cell}" for cell in cells[:-1]), cells[-1]]
    assert (predicted[0]["error"], predicted[0]["error_2"]) == ("0.1", "")


def test_a_broken_sdf_record_keeps_its_place_and_fields(predict, saved_model, write_sdf):
    fields = [{"id": "001"}, {"id": "002", "note": "two\nlines"}, {"id": "003"}]
    file = write_sdf(list(map(Chem.MolFromSmiles, ["CC", "CCN", "CCO"])), fields)
    whole = predict(saved_model, file)
    file.write_text(file.read_text().replace(" N ", " ? "))
    first, broken, last = predict(saved_model, file)
    np.testing.assert_allclose(numbers([first, last]), numbers(whole[::2]), atol=1e-4)
    assert (broken["id"], broken["note"], broken["logp_pred"]) == ("002", "two\nlines", "")
    assert "no readable structure" in broken["error"]


def test_sheets(predict, refusal, saved_model, tmp_path):
    book, file = openpyxl.Workbook(), tmp_path / "book.xlsx"
    for sheet, smiles in ((book.active, "CCO"), (book.create_sheet("Second"), "CCN")):
        sheet.append(["Structure", "id", "sum"])
        sheet.append([smiles, 7, "=1+1"])
        sheet["B2"].number_format = "000"
    book.save(file)
    assert "several sheets" in refusal("predict", saved_model, file, "--out", tmp_path / "out.csv")
    (row,) = predict(saved_model, file, "--sheet", "second")
    assert (row["Structure"], row["id"], row["sum"]) == ("CCN", "007", "'=1+1")


def test_workers_keep_the_order(predict, saved_model, rows, write_rows, molecules_csv, monkeypatch):
    expected = predict(saved_model, molecules_csv)
    monkeypatch.setattr("graphsym.chemistry.featurise.CHUNK", 3)
    monkeypatch.setattr("graphsym.chemistry.featurise.worker_count", lambda: 2)
    predicted = predict(saved_model, write_rows([*rows[:6], *[rows[0] | {"smiles": "?"}] * 3, *rows[6:]]))
    assert [bool(row["error"]) for row in predicted[5:10]] == [False, True, True, True, False]
    np.testing.assert_allclose(numbers(predicted[:6] + predicted[9:]), numbers(expected), atol=1e-4)


def test_output_is_never_replaced_unasked_or_by_half(refusal, saved_model, molecules_csv, tmp_path):
    out, cut = tmp_path / "out.csv", tmp_path / "cut.csv"
    out.write_text("smiles\nCC\n")
    cut.write_text("smiles,name\n" + "CC,a\n" * 300 + 'CC,"open\nCC,b\n')
    assert "--overwrite" in refusal("predict", saved_model, molecules_csv, "--out", out)
    assert "is the input" in refusal("predict", saved_model, out, "--out", out, "--overwrite")
    assert "row 302: a quote" in refusal("predict", saved_model, cut, "--out", out, "--overwrite")
    assert ".csv" in refusal("predict", saved_model, molecules_csv, "--out", tmp_path / "out.xlsx")
    assert out.read_text() == "smiles\nCC\n"
    assert sorted(tmp_path.iterdir()) == [cut, out]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"smiles,y\n", "no molecules"),
        ("a.csv", b"CCO,1\nCCN,2\n", "no header row"),
        ("a.csv", b"name,y\nethanol,1\n", "no SMILES column among 'name', 'y'"),
        ("a.csv", b"solute,solvent\nCCO,O\n", "'solute', 'solvent'; choose"),
        ("a.csv.gz", gzip.compress(b"smiles\nCC\n" * 99, mtime=0)[:-9], "damaged"),
        ("a.xlsx", b"smiles\nCC\n", "damaged"),
        ("a.parquet", b"smiles\nCC\n", "damaged"),
        ("a.pdf", b"", "give a .csv"),
    ],
)
def test_unusable_files_get_one_line(refusal, saved_model, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    assert message in refusal("predict", saved_model, tmp_path / name, "--out", tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()


def edited(**changes):
    return lambda content: json.dumps(json.loads(content) | changes).encode()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.json", edited(format_version=FORMAT_VERSION + 1), "upgrade graphsym"),
        ("model.json", edited(task="classification"), "checksum"),
        ("model.json", lambda content: content[:50], "damaged"),
        ("model.json", lambda content: b"[]", "damaged"),
        ("model.safetensors", lambda content: content[:-1] + bytes([content[-1] ^ 1]), "checksum"),
        ("model.safetensors", None, "has no model.safetensors"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(
    refusal, saved_model, molecules_csv, tmp_path, name, damage, message
):
    path = Path(shutil.copytree(saved_model, tmp_path / "copy")) / name
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    assert message in refusal("predict", path.parent, molecules_csv, "--out", tmp_path / "out.csv")


def test_python_gives_the_commands_numbers(predict, saved_model, molecules_csv, rows):
    model = SavedModel.load(saved_model)
    mean, std, errors = model.predict([*(row["smiles"] for row in rows), float("nan")])
    np.testing.assert_allclose(
        np.hstack([mean, std])[:-1], numbers(predict(saved_model, molecules_csv)), atol=1e-4
    )
    assert errors[-2:] == ["", "the SMILES is blank"]
    assert model.predict([]).mean.shape == (0, 2)


def test_audit_reads_a_saved_model(run_command, saved_model, tmp_path):
    code, printed, _ = run_command("audit", saved_model, "--out", tmp_path / "audit.png")
    assert code == 0
    assert "format-1: members.1, " in printed
