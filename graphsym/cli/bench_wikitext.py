"""`graphsym bench wikitext`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from graphsym.cli.options import DataFolder, Epochs, Quick, ResultsFolder
from graphsym.terminal import print_table, say

if TYPE_CHECKING:
    from graphsym.benchmarks.study import Result


def wikitext(
    seeds: Annotated[int | None, typer.Option(min=1, help="Default: 3, or 1 with --quick.")] = None,
    epochs: Epochs = None,
    text: Annotated[
        tuple[Path, Path, Path] | None,
        typer.Option(metavar="TRAIN VALID TEST", help="Your own text files, in place of WikiText-2."),
    ] = None,
    quick: Quick = False,
    data: DataFolder = None,
    out: ResultsFolder = Path("results/wikitext"),
) -> None:
    """Train a small language model with free, spherical and penalised word tables."""
    from graphsym.benchmarks import wikitext_report as report
    from graphsym.benchmarks.study import Study
    from graphsym.benchmarks.wikitext import QUICK, Recipe, WikiTextStudy
    from graphsym.datasets.wikitext import WikiText2

    study, recipe = Study(out), QUICK if quick else Recipe()
    corpus = WikiText2(data, recipe.vocabulary_size, files=text)
    experiment = WikiTextStudy(study, corpus, replace(recipe, epochs=epochs or recipe.epochs))
    runs = experiment.run_all(seeds or (1 if quick else 3))
    summary, cost = report.summarise(runs), experiment.step_cost()
    verdict = report.verdict(summary)
    shown = summary.drop(columns=["kind", "weight"])
    print_table("Mean over seeds; energies at tau 0.2", ["arm", *shown.columns], shown.itertuples())
    _print_verdict(verdict)
    say(f"The penalty adds {cost['added_share']:.1%} to a step of {1000 * cost['step_seconds']:.0f} ms.")
    results = {
        "summary": summary.to_dict("index"),
        "verdict": verdict,
        "probe_majority": experiment.probe.majority,
        "step_cost": cost,
        "runs": runs,
    }
    say(f"Saved {study.save('wikitext', results)} and {study.save_figure('wikitext', report.plot(summary))}")


def _print_verdict(verdict: "Result") -> None:
    say(
        f"{verdict['arm']} has {verdict['disjoint_ratio']:.3g} of the sphere's disjoint energy at validation "
        f"perplexity {verdict['perplexity']:.2f}; the free table's plus its spread is "
        f"{verdict['perplexity_allowed']:.2f}."
    )
    say(f"Lower energy within that perplexity: {'yes' if verdict['lower_energy_within_spread'] else 'no'}.")
    if (control := verdict["uniformity_ratio_at_this_perplexity"]) is not None:
        say(f"At the same perplexity the uniformity loss has {control:.3g} of the sphere's disjoint energy.")
