"""A benchmark's output folder: finished runs are kept there, so an interrupted study continues."""

import hashlib
import json
import platform
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cpuinfo
import torch
from matplotlib.figure import Figure

from graphsym.files import write_figure, write_json

Result = dict[str, Any]

_PACKAGES = ("graphsym", "torch", "torch-geometric", "numba", "rdkit")


class Study:
    def __init__(self, out: Path) -> None:
        self.out = out
        out.mkdir(parents=True, exist_ok=True)  # fail before the work, not after it

    def run(self, settings: Mapping[str, Any], work: Callable[[], Result]) -> Result:
        """`settings` joined with `work()`, which is called unless a run with these settings is kept.

        `settings` must hold everything that the result depends on.
        """
        identity = json.dumps([version("graphsym"), settings], sort_keys=True)
        path = self.out / "runs" / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"
        if not path.exists():
            write_json(path, {**settings, **work()})
        return json.loads(path.read_text(encoding="utf-8"))

    def save(self, name: str, content: Mapping[str, Any]) -> Path:
        """Write `content` to `name`.json, with the versions and hardware that produced it."""
        path = self.out / f"{name}.json"
        write_json(path, {**content, "environment": environment()})
        return path

    def save_figure(self, name: str, figure: Figure) -> Path:
        path = self.out / f"{name}.png"
        write_figure(path, figure)
        return path


def environment() -> dict[str, Any]:
    return {
        "versions": {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
        "system": platform.platform(),
        "processor": cpuinfo.get_cpu_info().get("brand_raw"),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
    }
