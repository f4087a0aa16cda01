"""`graphsym bench ogb` and `graphsym bench qm9`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from graphsym.benchmarks.controls import ARMS
from graphsym.cli.options import DataFolder, Epochs, Quick, ResultsFolder
from graphsym.terminal import print_table, say

if TYPE_CHECKING:
    from graphsym.benchmarks.study import Result, Study

Arms = Annotated[
    list[str] | None,
    typer.Option(
        "--arm", help=f"Which ideas are on: {', '.join(ARMS)}. Repeatable. Default: neither and both."
    ),
]
Seeds = Annotated[int | None, typer.Option(min=1, help="Number of seeds. Default: 3, or 1 with --quick.")]
_DEFAULT_ARMS = ["neither", "both"]


def ogb(
    sets: Annotated[
        list[str] | None,
        typer.Option("--dataset", help="Any ogbg-mol* set. Repeatable. Default: six of them."),
    ] = None,
    arms: Arms = None,
    seeds: Seeds = None,
    epochs: Epochs = None,
    quick: Quick = False,
    data: DataFolder = None,
    out: ResultsFolder = Path("results/ogb"),
) -> None:
    """Train on OGB's molecule sets with their official splits and evaluator."""
    from graphsym.benchmarks.molecules import OGB_SETS, QUICK_OGB_SETS, run_ogb
    from graphsym.benchmarks.study import Study

    study = Study(out)
    if quick:
        sets, seeds, epochs = sets or list(QUICK_OGB_SETS), seeds or 1, epochs or 20
    _report(study, "ogb", run_ogb(study, sets or OGB_SETS, arms or _DEFAULT_ARMS, seeds or 3, epochs, data))


def qm9(
    targets: Annotated[
        list[str] | None, typer.Option("--target", help="Such as gap (the default) or U0. Repeatable.")
    ] = None,
    train_size: Annotated[int | None, typer.Option(min=1, help="Train on this many molecules only.")] = None,
    arms: Arms = None,
    seeds: Seeds = None,
    epochs: Epochs = None,
    quick: Quick = False,
    data: DataFolder = None,
    out: ResultsFolder = Path("results/qm9"),
) -> None:
    """Train on QM9's 3D structures with the usual split."""
    from graphsym.benchmarks.molecules import run_qm9
    from graphsym.benchmarks.study import Study

    study = Study(out)
    if quick:
        train_size, seeds, epochs = train_size or 4000, seeds or 1, epochs or 5
    _report(
        study,
        "qm9",
        run_qm9(study, targets or ["gap"], arms or _DEFAULT_ARMS, seeds or 3, epochs, train_size, data),
    )


def _report(study: "Study", name: str, runs: list["Result"]) -> None:
    from graphsym.benchmarks.molecules import summarise

    summary = summarise(runs)
    print_table("Mean over seeds", list(summary.columns), summary.itertuples(index=False))
    say(f"Saved {study.save(name, {'summary': summary.to_dict('records'), 'runs': runs})}")
