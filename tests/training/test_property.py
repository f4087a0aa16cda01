from dataclasses import replace

import pytest
import torch

from graphsym import InputError
from graphsym.datasets.chembl_assay import chembl_assay
from graphsym.training.metrics import score
from graphsym.training.property import train_property_model
from graphsym.training.recipe import default_recipe


@pytest.fixture(scope="module")
def problem():
    return chembl_assay().limited_to(train=96, valid=32)


def train(problem, seed=0, epochs=2):
    return train_property_model(problem, default_recipe(problem, epochs).with_network(width=16), seed)


def test_the_seed_alone_decides_and_test_molecules_are_never_read(problem):
    test, scalars = problem.split["test"], problem.molecules.scalars.clone()
    scalars[torch.isin(torch.repeat_interleave(problem.molecules.atom_offsets.diff()), test)] = torch.nan
    spoiled = replace(
        problem,
        labels=problem.labels.index_fill(0, test, 1e6),
        molecules=replace(problem.molecules, scalars=scalars),
    )
    state = torch.get_rng_state()
    first, same, other = (
        train(*run)[0].predict(problem.molecules, test) for run in ((problem,), (spoiled,), (problem, 1))
    )
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(first, same)
    assert not torch.equal(first, other)


def test_the_best_epoch_is_kept(problem):
    labels = problem.labels.clone()
    valid = problem.split["valid"]
    labels[valid] = 2 * labels.mean() - labels[valid]  # so that learning makes the validation score worse
    model, history = train(replace(problem, labels=labels), epochs=12)
    assert history.best_epoch < 11
    assert score("rmse", labels[valid], model.predict(problem.molecules, valid)) == pytest.approx(
        min(history.validation)
    )


def test_classification_with_blanks_and_a_one_class_validation_set(problem):
    labels = (problem.labels > problem.labels.median()).float().repeat(1, 2)
    labels[problem.split["valid"]] = 1
    labels[::2, 1] = torch.nan
    model, history = train(replace(problem, labels=labels, metric="roc_auc"), epochs=15)
    rows = problem.split["train"]
    assert score("roc_auc", labels[rows], model.predict(problem.molecules, rows)) > 0.6
    assert min(history.validation) > 0


def test_divergence_is_an_error(problem):
    recipe = default_recipe(problem, 2)
    with pytest.raises(InputError, match=r"diverged|finite"):
        train_property_model(problem, replace(recipe, schedule=replace(recipe.schedule, learning_rate=1e30)))


def test_scores_by_hand():
    labels, predictions = (
        torch.tensor([[0, 1], [1, torch.nan], [1, 1]]),
        torch.tensor([[0.5, 1], [0.25, 9], [1, 3]]),
    )
    assert score("mae", labels, predictions) == pytest.approx((1.25 / 3 + 1) / 2)
    assert score("rmse", labels, predictions) == pytest.approx(((0.8125 / 3) ** 0.5 + 2**0.5) / 2)
    assert score("roc_auc", labels, predictions) == 0.5
