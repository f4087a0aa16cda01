from dataclasses import replace

import pytest
import torch

from graphsym import InputError
from graphsym.datasets.chembl_assay import chembl_assay
from graphsym.training.ensemble import member_seed, train_ensemble
from graphsym.training.property import train_property_model
from graphsym.training.recipe import default_recipe


@pytest.fixture(scope="module")
def problem():
    return chembl_assay().limited_to(train=96, valid=32)


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def test_members_trained_side_by_side_are_those_trained_alone(problem, threads, tmp_path):
    recipe, test = default_recipe(problem, 3).with_network(width=16), problem.split["test"]
    threads(2)
    members, _ = train_ensemble(problem, recipe, 5, lambda member: tmp_path / f"{member}.safetensors")
    assert torch.get_num_threads() == 2
    threads(1)
    predictions = [member.predict(problem.molecules, test) for member in members]
    assert len({tuple(own.flatten().tolist()) for own in predictions}) == 3
    for index, own in enumerate(predictions):
        alone, _ = train_property_model(problem, recipe, member_seed(5, index))
        assert torch.equal(alone.predict(problem.molecules, test), own)


def test_a_members_error_stops_the_others(problem, threads, tmp_path):
    recipe = default_recipe(problem, 10**6).with_network(width=16)
    (tmp_path / "1.safetensors").write_text("not a checkpoint")
    threads(2)
    with pytest.raises(InputError, match=r"1\.safetensors"):
        train_ensemble(problem, replace(recipe, ensemble=2), 0, lambda i: tmp_path / f"{i}.safetensors")
