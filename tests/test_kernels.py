import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import graphsym


@pytest.fixture
def package(tmp_path):
    uncached = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(graphsym.__file__).parent, tmp_path / "graphsym", ignore=uncached)


def test_an_upgrade_renews_cached_kernels_whose_own_file_is_unchanged(package, tmp_path):
    program = (
        "from graphsym import PairFeatures; "
        "print(PairFeatures(1, squash='none').assume_standard(1)([0.6], [0.6]).shape[0])"
    )

    def run():
        return subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)

    assert "needs pairs in the triangle" in run().stderr
    source = package / "pairs" / "squash.py"
    source.write_text(source.read_text().replace("TRIANGLE_TOLERANCE = 1e-6", "TRIANGLE_TOLERANCE = 1"))
    assert run().stdout == "1\n"


def test_kernels_run_where_no_cache_can_be_written(package, tmp_path):
    """Files stand where the cache folders would go, which stops even root."""
    for blocked in (package / "chemistry" / "__pycache__", tmp_path / "home"):
        blocked.touch()
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "home"))
    program = (
        "import torch; from graphsym.chemistry.rings import ring_codes; "
        "print(ring_codes(torch.tensor([[0, 1, 2], [1, 2, 0]]), 3).tolist(), ring_codes.__code__.co_filename)"
    )
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | homes, capture_output=True, text=True
    )
    assert result.stdout.startswith(f"[1, 1, 1] {package}"), result.stderr
    assert not list(tmp_path.rglob("*.nbi"))
