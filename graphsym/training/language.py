"""Next-word prediction on the shared training loop."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from graphsym.errors import InputError, check_integer
from graphsym.models.transformer_lm import TransformerLM
from graphsym.training.loop import Task

Regulariser = Callable[[Tensor, float], Tensor]
"""Gives the weighted loss of the raw table, at a fraction of training."""

_TOKENS_SCORED_AT_ONCE = 512


class WordBatch(NamedTuple):
    tokens: Tensor  # [batch, context]
    candidates: Tensor  # the words that are scored
    log_chance: Tensor  # of each candidate's being drawn
    targets: Tensor  # [batch * context], positions in `candidates`


class LanguageTask(Task):
    """Trains `model` on the word indices `train`; the validation score is the perplexity of `valid`.

    Scoring every word would take most of a step. Training therefore scores the batch's own targets and
    about `negatives` random words, each divided by its chance of being drawn, which leaves the softmax's
    denominator unbiased. Perplexity always uses the whole vocabulary.
    """

    def __init__(
        self,
        model: TransformerLM,
        train: Tensor,
        valid: Tensor,
        regulariser: Regulariser | None = None,
        batch_size: int = 32,
        negatives: int = 512,
        seed: int = 0,
    ) -> None:
        super().__init__()
        check_integer("batch_size", batch_size, 1)
        check_integer("negatives", negatives, 1)
        if len(train) <= model.context:
            raise InputError(f"training needs more than {model.context} words, but the text has {len(train)}")
        self.model, self.regulariser, self.valid = model, regulariser, valid
        self.windows = train.cpu().unfold(0, model.context + 1, model.context)
        self.batch_size, self.seed = batch_size, seed
        counts = smoothed_counts(train, len(model.word_bias)).numpy()
        self.chances = _chances(np.sqrt(counts), negatives)

    @property
    def steps_per_epoch(self) -> int:
        return -(-len(self.windows) // self.batch_size)

    def batches(self, epoch: int) -> Iterator[WordBatch]:
        rng = np.random.default_rng([self.seed, epoch])
        for index in torch.from_numpy(rng.permutation(len(self.windows))).tensor_split(self.steps_per_epoch):
            windows = self.windows[index].numpy()
            targets = windows[:, 1:].ravel()
            chances = self.chances.copy()
            chances[targets] = 1.0
            candidates = np.flatnonzero(rng.random(len(chances)) < chances)
            parts = windows[:, :-1], candidates, np.log(chances[candidates]), candidates.searchsorted(targets)
            device = self.model.word_bias.device
            yield WordBatch(*(torch.from_numpy(part).to(device, non_blocking=True) for part in parts))

    def forward(self, batch: WordBatch, progress: float) -> Tensor:
        model = self.model
        bias = model.word_bias[batch.candidates] - batch.log_chance
        logits = F.linear(model.states(batch.tokens).flatten(0, 1), model.embedding(batch.candidates), bias)
        loss = F.cross_entropy(logits, batch.targets)
        return loss if self.regulariser is None else loss + self.regulariser(model.embedding.weight, progress)

    def validate(self) -> float:
        return perplexity(self.model, self.valid)


@torch.no_grad()
def perplexity(model: TransformerLM, text: Tensor) -> float:
    """The perplexity of every word of `text` but the first, in consecutive windows of the model's context."""
    if len(text) < 2:
        raise InputError(f"perplexity needs at least 2 words, not {len(text)}")
    device, scored = model.word_bias.device, len(text) - 1
    text = text.to(device)
    table = model.embedding(torch.arange(len(model.word_bias), device=device))
    # The model is causal, so padding the last window changes nothing before the padding.
    windows = F.pad(text[:-1], (0, -scored % model.context)).view(-1, model.context)
    at_once = max(1, _TOKENS_SCORED_AT_ONCE // model.context)
    total = torch.zeros((), dtype=torch.float64, device=device)
    for tokens, targets in zip(windows.split(at_once), text[1:].split(at_once * model.context), strict=True):
        states = model.states(tokens).flatten(0, 1)[: len(targets)]
        total += F.cross_entropy(F.linear(states, table, model.word_bias), targets, reduction="sum")
    return (total / scored).exp().item()


def smoothed_counts(text: Tensor, vocabulary_size: int) -> Tensor:
    """How often each word occurs, plus one."""
    return text.cpu().bincount(minlength=vocabulary_size).float() + 1


def _chances(weights: np.ndarray, expected: int) -> np.ndarray:
    """Chances of being drawn that follow `weights`. A vocabulary of at most `expected` is drawn whole."""
    if len(weights) <= expected:
        return np.ones_like(weights)
    return np.minimum(weights * (expected / weights.sum()), 1)
