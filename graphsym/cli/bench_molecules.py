"""`graphsym bench ogb` and `graphsym bench qm9`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from graphsym.benchmarks.controls import ARMS, chosen_arms
from graphsym.cli.options import DataFolder, Epochs, Quick, ResultsFolder
from graphsym.terminal import print_table, say

if TYPE_CHECKING:
    from graphsym.benchmarks.study import Result, Study

Arms = Annotated[
    list[str] | None,
    typer.Option(
        "--arm",
        help=f"One of {', '.join(ARMS)}, or all. Repeatable. "
        "Default: all up to 2,000 training molecules, and the first three beyond.",
    ),
]
Seeds = Annotated[int | None, typer.Option(min=1, help="Number of seeds.")]
_QUICK_ARMS = ["node-scalars"]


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
    """Train the default model and its controls on OGB's molecule sets, with their splits and evaluator."""
    if quick:
        sets, arms, seeds, epochs = (
            sets or ["molesol", "molbbbp"],
            arms or _QUICK_ARMS,
            seeds or 2,
            epochs or 10,
        )
    arms = arms and chosen_arms(arms)

    from graphsym.benchmarks.molecules import OGB_SETS, run_ogb
    from graphsym.benchmarks.study import Study

    study = Study(out)
    options: dict[str, Any] = {"sets": sets or OGB_SETS, "arms": arms, "seeds": seeds or 5, "epochs": epochs}
    _report(study, "ogb", options, run_ogb(study, root=data, **options))


def qm9(
    targets: Annotated[
        list[str] | None, typer.Option("--target", help="Repeatable. Default: gap and U0.")
    ] = None,
    sizes: Annotated[
        list[int] | None,
        typer.Option(
            "--size", min=0, help="Of the learning curve; 0 skips it. Repeatable. Default: 1000 and 10000."
        ),
    ] = None,
    minutes: Annotated[
        float | None,
        typer.Option(min=0, help="For each model in the race with SchNet; 0 skips it. Default: 10."),
    ] = None,
    arms: Arms = None,
    seeds: Seeds = None,
    epochs: Epochs = None,
    quick: Quick = False,
    data: DataFolder = None,
    out: ResultsFolder = Path("results/qm9"),
) -> None:
    """On QM9's 3D structures: a learning curve for the controls, then the full split against SchNet."""
    if quick:
        targets, sizes, arms = targets or ["gap"], sizes or [1000], arms or _QUICK_ARMS
        seeds, epochs, minutes = seeds or 2, epochs or 10, minutes or 0
    arms, minutes = arms and chosen_arms(arms), 10.0 if minutes is None else minutes
    sizes = sorted(set(sizes or (1000, 10_000)) - {0})
    if not sizes and not minutes:
        raise typer.BadParameter("--size 0 with --minutes 0 leaves nothing to run")

    from graphsym.benchmarks.molecules import qm9_problems, run_qm9_curve, run_qm9_race
    from graphsym.benchmarks.molecules_report import plot_curve
    from graphsym.benchmarks.study import Study

    study, problems = Study(out), qm9_problems(targets or ["gap", "U0"], data)
    options: dict[str, Any] = {"sizes": sizes, "arms": arms, "seeds": seeds or 3, "epochs": epochs}
    rows = run_qm9_curve(study, problems, **options)
    if minutes:
        rows += run_qm9_race(study, problems, minutes)
    _report(study, "qm9", options | {"targets": list(problems), "minutes": minutes}, rows)
    say(f"Saved {study.save_figure('qm9-curve', plot_curve(rows))}")


def _report(study: "Study", name: str, options: Mapping[str, Any], rows: list["Result"]) -> None:
    from graphsym.benchmarks.molecules_report import HEADER, plot_gains, tables

    for title, cells in tables(rows):
        print_table(title, HEADER, cells)
    say(f"Saved {study.save(name, {'options': options, 'rows': rows})}")
    if figure := plot_gains(rows):
        say(f"Saved {study.save_figure(name, figure)}")
