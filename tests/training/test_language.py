import math

import pytest
import torch
from torch.nn import functional as F

from graphsym import InputError
from graphsym.models import TransformerLM
from graphsym.training import Schedule, fit
from graphsym.training.language import LanguageTask, perplexity


def model_of(words):
    return TransformerLM(words, width=16, heads=2, context=8)


@pytest.mark.parametrize("length", [2, 9, 21, 1030])
def test_perplexity_scores_every_word_once(length):
    model, text = model_of(20), torch.randint(20, (length,))
    log_likelihood = sum(
        model(inputs[None])[0].log_softmax(1).gather(1, targets[:, None]).sum().item()
        for inputs, targets in zip(text[:-1].split(8), text[1:].split(8), strict=True)
    )
    assert perplexity(model, text) == pytest.approx(math.exp(-log_likelihood / (length - 1)), rel=1e-5)


def test_an_epoch_holds_each_window_once_with_the_next_words_as_targets():
    text = torch.arange(83)
    task = LanguageTask(model_of(100), text, text, batch_size=4, negatives=10)
    batches = list(task.batches(0))
    assert len(batches) == task.steps_per_epoch == 3
    assert torch.cat([batch.tokens for batch in batches]).flatten().sort().values.equal(text[:80])
    assert all(batch.candidates[batch.targets].equal(batch.tokens.flatten() + 1) for batch in batches)
    assert next(task.batches(0)).candidates.equal(batches[0].candidates)
    assert not next(task.batches(1)).tokens.equal(batches[0].tokens)


@pytest.mark.parametrize(("negatives", "tolerance"), [(400, 1e-5), (100, 0.02)])
def test_the_sampled_loss_estimates_the_full_softmax(negatives, tolerance):
    model, text = model_of(400), (torch.rand(4001) ** 3 * 400).long()
    task = LanguageTask(model, text, text, batch_size=4, negatives=negatives)
    errors = [
        task(batch, 0) - F.cross_entropy(model(batch.tokens).flatten(0, 1), batch.candidates[batch.targets])
        for batch in task.batches(0)
    ]
    assert torch.stack(errors).mean().abs() < tolerance


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_learns_a_cycle_and_tells_the_regulariser_the_progress(device):
    text, seen = torch.randperm(40).repeat(60), []

    def regulariser(table, progress):
        seen.append(progress)
        return table[0].square().sum()

    task = LanguageTask(model_of(40), text, text[:200], regulariser, batch_size=4, negatives=8).to(device)
    assert fit(task, Schedule(1, 0.03)).validation[0] < 1.5
    assert seen[0] < 0.01 < 0.99 < seen[-1]
    assert task.model.embedding.weight[0].norm() < task.model.embedding.weight[1:].norm(dim=1).min()


def test_too_little_text_is_named():
    with pytest.raises(InputError, match="more than 8 words"):
        LanguageTask(model_of(9), torch.arange(8), torch.arange(8))
    with pytest.raises(InputError, match="at least 2 words"):
        perplexity(model_of(9), torch.arange(1))
