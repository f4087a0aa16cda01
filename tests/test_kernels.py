import os
import shutil
import subprocess
import sys
from pathlib import Path

import graphsym


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    """Files stand where the cache folders would go, which stops even root."""
    package = tmp_path / "graphsym"
    shutil.copytree(Path(graphsym.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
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
