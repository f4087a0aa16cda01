import csv
import io

import numpy as np
import openpyxl
import pytest

from graphsym.datasets.molecule_table import open_table


def cells_of(path):
    table = open_table(path)
    return [table.header, *(record.cells for record in table.records())]


@pytest.mark.parametrize("name", ["bace", "bbbp", "esol", "tox21"])
def test_real_rows_survive_every_dialect_and_encoding(name, data_folder, tmp_path):
    header, *rows = csv.reader((data_folder / "molecules" / f"{name}.csv").read_text().splitlines())
    rng, path = np.random.default_rng(0), tmp_path / "molecules.csv"
    for delimiter in ",;\t":
        for encoding in ("utf-8", "cp1252", "utf-16"):
            size, note = rng.choice([1, 3, 30]), rng.choice(["5 µM", "Müller", "25 °C, ±1", "café"])
            mark = "." if delimiter == "," else ","
            chosen = [rows[index] for index in rng.choice(len(rows), size)]
            expected = [
                [*header, "note"],
                *([r[0], *(c.replace(".", mark) for c in r[1:]), ""] for r in chosen),
            ]
            expected[-1][-1] = str(note)
            text = io.StringIO()
            text.write(rng.choice(["", "Solubility, batch 2\n\n", "Results; final\n"]))
            csv.writer(text, delimiter=delimiter).writerows(expected)
            path.write_bytes(text.getvalue().encode(encoding))
            assert cells_of(path) == expected, (delimiter, encoding, text.getvalue()[:300])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_on_the_last_of_many_rows(encoding, tmp_path):
    (tmp_path / "a.csv").write_bytes(
        ("smiles,name\n" + "CCO,ethanol\n" * 20_000 + "CC,Zoë\n").encode(encoding)
    )
    assert cells_of(tmp_path / "a.csv")[-1] == ["CC", "Zoë"]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.csv", "smiles\nF/C=C\\F\nC[C@H](N)O |&1:1|\n", [["smiles"], ["F/C=C\\F"], ["C[C@H](N)O |&1:1|"]]),
        ("a.csv", 'smiles\nCC\n""\n\nCO\n', [["smiles"], ["CC"], [""], ["CO"]]),
        ("a.csv", "sep=;\nsmiles;y\nCC;1,5;\nCO\n", [["smiles", "y"], ["CC", "1,5"], ["CO", ""]]),
        ("a.csv", 'smiles,name\nCC, "a, b"\nCO,n\0l\n', [["smiles", "name"], ["CC", "a, b"], ["CO", "n\0l"]]),
        (
            "a.csv",
            ",mol_smiles\n0,not_a_smiles\n1,CC\n",
            [["", "mol_smiles"], ["0", "not_a_smiles"], ["1", "CC"]],
        ),
        ("a.smi", "SMILES Name\nCC |c:1| a b\n\nCO\n", [["smiles", "name"], ["CC |c:1|", "a b"], ["CO", ""]]),
    ],
)
def test_layouts(name, text, expected, tmp_path):
    (tmp_path / name).write_text(text)
    assert cells_of(tmp_path / name) == expected


def test_an_unquoted_comma_is_an_error_that_keeps_the_extra_cell(tmp_path):
    (tmp_path / "a.csv").write_text("mol,y\nCC,1\nCO,1,5\nCN,2\n")
    errors = [str(record.structure) for record in open_table(tmp_path / "a.csv").records()]
    assert errors == ["CC", "the row has more cells than the header has names: '5'", "CN"]


def test_a_note_beside_a_sheets_table_is_kept(tmp_path):
    book = openpyxl.Workbook()
    for row in [["smiles"], *[["CC"]] * 60, ["CO", None, "check"]]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    *_, last = open_table(tmp_path / "a.xlsx").records()
    assert last == (62, ["CO", "", "check"], "CO")
