import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRAPHSYM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def data_folder():
    """The benchmark data sets. Tests that need them skip when they are absent, except in CI."""
    folder = os.environ.get("GRAPHSYM_DATA")
    if folder and Path(folder).is_dir():
        return Path(folder).resolve()
    stop = pytest.fail if os.environ.get("GRAPHSYM_REQUIRE_DATA") else pytest.skip
    stop("set GRAPHSYM_DATA to the folder of benchmark data sets")


@pytest.fixture(scope="session")
def esol(data_folder, _private_cache):
    from graphsym.datasets import OGBMolecules

    return OGBMolecules("ogbg-molesol", data_folder)


@pytest.fixture
def run_command(capsys):
    """Run `graphsym ...` in this process; returns the exit code, standard output and standard error."""
    from graphsym.cli.main import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run
