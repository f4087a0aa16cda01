"""The WikiText-2 study: does a spherical, collision-free table cost a language model anything?"""

import hashlib
import statistics
import time
from dataclasses import asdict, dataclass

import safetensors.torch
import torch
from torch import Tensor

from graphsym.benchmarks.study import Result, Study
from graphsym.benchmarks.wikitext_arms import (
    AS_PROPOSED,
    DEFAULT,
    FREE,
    PENALTIES,
    SPHERE,
    UNIFORMITIES,
    Arm,
)
from graphsym.benchmarks.wikitext_probe import ContextProbe
from graphsym.benchmarks.wikitext_report import best_weight
from graphsym.datasets.wikitext import WikiText2
from graphsym.files import atomic_path
from graphsym.models.transformer_lm import TransformerLM
from graphsym.sphere.measurements import energy_summary, grid_energy, neighbour_overlap, sampled_log_energy
from graphsym.tensors import best_device
from graphsym.training.language import LanguageTask, perplexity, smoothed_counts
from graphsym.training.loop import Schedule, fit

_TIMED_STEPS = 32


@dataclass(frozen=True)
class Recipe:
    """What all arms share."""

    vocabulary_size: int = 10_000
    width: int = 128
    context: int = 64
    batch_size: int = 16
    learning_rate: float = 5e-3
    epochs: int = 1
    training_words: int | None = None  # None is the whole split
    scored_words: int | None = None
    energy_subsets: int = 128
    timing_rounds: int = 12


QUICK = Recipe(
    vocabulary_size=2000,
    width=64,
    context=32,
    training_words=60_000,
    scored_words=10_000,
    energy_subsets=16,
    timing_rounds=1,
)


class WikiTextStudy:
    """Trains arms on `text`. For one seed, every arm has the same initial weights and the same batches."""

    def __init__(self, study: Study, text: WikiText2, recipe: Recipe) -> None:
        self.study, self.recipe, self.words = study, recipe, len(text.vocabulary)
        self.train = text.train[: recipe.training_words]
        self.valid, self.test = text.valid[: recipe.scored_words], text.test[: recipe.scored_words]
        self.probe = ContextProbe(text.train, self.words)
        self.device = torch.device(best_device())
        self.settings = asdict(recipe) | {"text": _digest(text.train, text.valid, text.test)}

    def run_all(self, seeds: int) -> list[Result]:
        arms = (FREE, SPHERE, *PENALTIES, AS_PROPOSED, *UNIFORMITIES)
        runs = [self.run(arm, seed) for seed in range(seeds) for arm in arms]
        fixed_tau = [Arm("fixed tau", weight) for weight in sorted({best_weight(runs), PENALTIES[-1].weight})]
        return runs + [self.run(arm, seed) for seed in range(seeds) for arm in fixed_tau]

    def run(self, arm: Arm, seed: int) -> Result:
        """Train and measure one arm, unless that is kept. Its table is kept too, under `tables/`."""
        settings = self.settings | asdict(arm) | {"arm": arm.name, "seed": seed}
        return self.study.run(settings, lambda: self._train_and_measure(arm, seed))

    def step_cost(self) -> Result:
        """The time of a training step with and without the default penalty, in alternating bursts."""
        return self.study.run(self.settings | {"timed": DEFAULT.name}, self._time_steps)

    def _task(self, arm: Arm, seed: int, train: Tensor, valid: Tensor) -> LanguageTask:
        torch.manual_seed(seed)
        model = TransformerLM(
            self.words, self.recipe.width, context=self.recipe.context, spherical=arm != FREE
        )
        # Otherwise the rows spend their first steps learning word frequencies.
        model.word_bias.data = smoothed_counts(train, self.words).log().log_softmax(0)
        regulariser = arm.regulariser(seed)
        return LanguageTask(model, train, valid, regulariser, self.recipe.batch_size, seed=seed).to(
            self.device
        )

    def _train_and_measure(self, arm: Arm, seed: int) -> Result:
        free = None if arm == FREE else self.run(FREE, seed)
        started = time.process_time()
        task = self._task(arm, seed, self.train, self.valid)
        history = fit(
            task, Schedule(self.recipe.epochs, self.recipe.learning_rate), f"{arm.name}, seed {seed}"
        )
        table = task.model.embedding.weight.detach().cpu()
        file = f"tables/{_digest(table)}.safetensors"
        with atomic_path(self.study.out / file) as scratch:
            safetensors.torch.save_file({"embedding.weight": table}, scratch)
        free_table = safetensors.torch.load_file(self.study.out / (free["table"] if free else file))
        return {
            "validation_perplexity": history.validation[history.best_epoch],
            "test_perplexity": perplexity(task.model, self.test),
            "energy": asdict(energy_summary(table, subsets=self.recipe.energy_subsets)),
            "sampled_log_energy": sampled_log_energy(table),
            "grid_energy": grid_energy(table),
            "neighbour_overlap": neighbour_overlap(
                table, free_table["embedding.weight"], min(10, self.words - 1)
            ),
            "probe_accuracy": self.probe.accuracy(table),
            "table": file,
            "parameters": sum(parameter.numel() for parameter in task.parameters()),
            "steps": self.recipe.epochs * task.steps_per_epoch,
            "training_seconds": history.seconds,
            "cpu_seconds": time.process_time() - started,
        }

    def _time_steps(self) -> Result:
        recipe = self.recipe
        burst = self.train[: _TIMED_STEPS * recipe.batch_size * recipe.context + 1]
        tasks = [self._task(arm, 0, burst, self.valid[:2]) for arm in (SPHERE, DEFAULT)]
        schedule = Schedule(1, recipe.learning_rate)
        # The first round is left out: it warms up, and computes the penalty's references once for all.
        rounds = [[fit(task, schedule).seconds for task in tasks] for _ in range(recipe.timing_rounds + 1)][
            1:
        ]
        return {
            "step_seconds": statistics.median(plain for plain, _ in rounds) / tasks[0].steps_per_epoch,
            "added_share": statistics.median(penalised / plain - 1 for plain, penalised in rounds),
            "rounds": rounds,
        }


def _digest(*tensors: Tensor) -> str:
    return hashlib.sha256(b"".join(tensor.numpy().tobytes() for tensor in tensors)).hexdigest()[:16]
