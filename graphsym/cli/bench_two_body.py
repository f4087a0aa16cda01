"""`graphsym bench two-body`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from graphsym.cli.options import Quick, ResultsFolder
from graphsym.terminal import print_table, say


def two_body(
    sizes: Annotated[
        list[int] | None,
        typer.Option("--size", min=8, help="Training points. Repeatable. Default: 32, 128 and 2048."),
    ] = None,
    seeds: Annotated[int | None, typer.Option(min=2, help="Number of seeds. Default: 5.")] = None,
    steps: Annotated[int | None, typer.Option(min=20, help="Training steps. Default: 1000.")] = None,
    quick: Quick = False,
    out: ResultsFolder = Path("results/two-body"),
) -> None:
    """Learn physical functions of two bodies from pair features and from their controls."""
    from graphsym.benchmarks.study import Study
    from graphsym.benchmarks.two_body import report
    from graphsym.benchmarks.two_body.study import CONTROL, TARGET_RMSE, run_two_body

    if quick:
        sizes, seeds, steps = sizes or [128], seeds or 2, steps or 300
    study, sizes = Study(out), sorted(set(sizes or (32, 128, 2048)))
    options: dict[str, Any] = {"sizes": sizes, "seeds": seeds or 5, "steps": steps or 1000}
    results = run_two_body(study, **options)
    for title, table in {
        f"Test error as a multiple of that of {CONTROL}, with its 95% interval": report.errors(results),
        f"With {sizes[-1]} points; the target is a validation RMSE of {TARGET_RMSE}": report.criteria(
            results
        ),
    }.items():
        print_table(title, list(table.columns), table.itertuples(index=False))
    say(f"Saved {study.save('two-body', {'options': options, 'results': results})}")
    say(f"Saved {study.save_figure('two-body', report.plot(results))}")
