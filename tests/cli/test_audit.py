import re
from pathlib import Path

import numpy as np
import pytest
import typer

from graphsym import InputError
from graphsym.cli.audit import audit
from graphsym.training import SavedModel

NAMES = ["king", "woman", "queen", "[bold]man", r"$\frac{$", "日本語", *(f"w{row}" for row in range(6, 30))]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command in an empty folder with table.npy and names.txt, and return what it printed."""
    monkeypatch.chdir(tmp_path)
    table = np.random.default_rng(0).normal(size=(30, 64))
    table[:4] = 0
    table[:4, :3] = [[1, 1, 1], [1, -1, -1], [1, 1, -1], [1, -1, 1]]
    table[5] = 3 * table[4] + 0.01 * table[6]
    np.save("table.npy", table)
    Path("names.txt").write_text("\n".join(NAMES), encoding="utf-8")
    app = typer.Typer()
    app.command()(audit)

    def run(*arguments):
        app(list(arguments), standalone_mode=False)
        return capsys.readouterr().out

    return run


@pytest.mark.filterwarnings("error::UserWarning")
def test_duplicates_and_collisions_are_listed_apart_by_name(run):
    printed = run("table.npy", "--names", "names.txt", "--top", "3")
    _, duplicates, collisions = re.split("Near-duplicates:|Four-way collisions", printed)
    assert f"{NAMES[4]!r} ~ '日本語'" in duplicates
    (line,) = (line for line in collisions.splitlines() if "' + '" in line and "margin" not in line)
    sides = {frozenset(re.findall("'(.*?)'", side)) for side in line.split("~")}
    assert sides == {frozenset(NAMES[:2]), frozenset(NAMES[2:4])}
    assert "(exact)" in collisions
    assert "analogies" in collisions
    assert Path("audit.png").read_bytes().startswith(b"\x89PNG")


def test_names_are_not_read_as_formulas_in_the_plot(run):
    Path("names.txt").write_text("\n".join(["$^$", *NAMES[1:]]), encoding="utf-8")
    run("table.npy", "--names", "names.txt", "--out", "plot.svg")
    drawn = Path("plot.svg").read_text(encoding="utf-8")
    assert "'$^$'" in drawn
    assert "mathdefault" not in drawn


def test_a_plot_is_replaced_only_when_asked(run):
    Path("audit.png").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        run("table.npy", "--out", "audit.png")
    assert "audit-2.png" in run("table.npy", "--rows", "6:9")
    assert Path("audit.png").read_text() == "mine"
    run("table.npy", "--out", "audit.png", "--overwrite", "--rows", ":2")
    assert Path("audit.png").read_bytes().startswith(b"\x89PNG")


def test_a_saved_model_is_audited_by_member_at_the_elements_it_saw(run):
    model = SavedModel.load(Path(__file__).parents[1] / "saved_models" / "format-1")
    table = model.members[1].network.elements.weight.data
    table[[8, 79]] = table[7].clone()
    model.save(Path("model"))
    _, first, second = run("model").split("model: members.")
    assert f"covers {len(model.seen_elements)} rows" in first
    assert "Exact margin" in first
    assert re.search(r"N ~ O +0\.000", second)
    assert "Au" not in second


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--rows", "9:3"], "START:STOP"),
        (["--rows", "1000"], "START:STOP"),
        (["--rows", "30:"], "has 30 rows"),
        (["--rows", "3:4"], "at least 2"),
        (["--out", "table.npy", "--overwrite"], "ending"),
        (["--tensor", "weight"], "one table"),
    ],
)
def test_bad_options_are_refused(run, arguments, message):
    with pytest.raises(InputError, match=message):
        run("table.npy", *arguments)
