"""A file as people save it trains the same model as a clean one."""

import gzip
import re

import pandas as pd
import pytest
from rdkit import Chem

pytestmark = pytest.mark.usefixtures("without_plots")


def european(text):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";"))


def untidy(text):
    header, *lines = text.replace(",,", ",NA,").splitlines()
    lines = [line.replace(",", " , ") for line in lines]
    return "\n".join(
        ["SMILES and logP, from the lab", "", header.upper(), *lines[:9], ",,,,,", "", *lines[9:]]
    )


TEXT_FORMS = {
    "european.csv": lambda text: f"Propriétés mesurées à 25 °C\n{european(text)}".replace(
        "\n", "\r\n"
    ).encode("cp1252"),
    "unicode.txt": lambda text: text.replace(",", "\t").encode("utf-16"),
    "untidy.CSV": lambda text: untidy(text).encode("utf-8-sig"),
    "packed.tsv.gz": lambda text: gzip.compress(text.replace(",", "\t").encode()),
}


@pytest.fixture
def outcome(train, read_rows):
    def run(file):
        options = ("--target", "logp", "tpsa", "--split-column", "split", "--epochs", 1)
        model, metrics, _ = train(file, *options, out=f"model-of-{file.name}")
        held_out = [list(row.values()) for row in read_rows(model / "predictions.csv")]
        return metrics["rows"], [float(cell) for row in held_out for cell in row[-3:-1]]

    return run


def test_every_form_gives_the_same_model(outcome, molecules_csv, rows, write_sdf, tmp_path):
    for name, form in TEXT_FORMS.items():
        (tmp_path / name).write_bytes(form(molecules_csv.read_text()))
    table = pd.read_csv(molecules_csv)
    table.astype({"logp": "float32"}).to_parquet(tmp_path / "frame.parquet")
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"notes": ["see the next sheet"]}).to_excel(book, sheet_name="Read me")
        table.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    mols = [Chem.MolFromSmiles(row.pop("smiles")) for row in rows]
    rewritten = [Chem.MolToRandomSmilesVect(mol, 1, randomSeed=1, kekuleSmiles=True)[0] for mol in mols]
    table.assign(smiles=rewritten).to_csv(tmp_path / "rewritten.csv", index=False)
    sdf = write_sdf(mols, rows)
    (tmp_path / "windows.sdf.gz").write_bytes(gzip.compress(sdf.read_bytes().replace(b"\n", b"\r\n")))
    files = sorted(tmp_path.iterdir())
    sizes, predictions = outcome(molecules_csv)
    for file in files:
        assert outcome(file) == (sizes, predictions), file.name
