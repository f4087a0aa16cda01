"""Everything that training needs to go on from the end of an epoch, as one safetensors file."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from graphsym.errors import InputError
from graphsym.files import atomic_path

State = dict[str, Tensor]


def to_safetensors(state: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    # Copies, because the format refuses tensors that share memory.
    return save({name: t.detach().cpu().contiguous().clone() for name, t in state.items()}, metadata)


def write_durably(path: Path, content: bytes) -> None:
    """On the disk before it replaces the old file, so that even a power cut leaves one of the two."""
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def write_checkpoint(path: Path, states: Mapping[str, State], history: Mapping[str, Any]) -> None:
    tensors = {f"{part}/{name}": tensor for part, state in states.items() for name, tensor in state.items()}
    write_durably(path, to_safetensors(tensors, {"history": json.dumps(history)}))


def read_checkpoint(path: Path) -> tuple[dict[str, State], dict[str, Any]]:
    states: dict[str, State] = {}
    try:
        with safe_open(path, "pt") as file:
            for key in file.keys():  # noqa: SIM118 (not a dict)
                part, _, name = key.partition("/")
                states.setdefault(part, {})[name] = file.get_tensor(key).clone()
            return states, json.loads(file.metadata()["history"])
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"the checkpoint {path} is damaged; delete it to train that model again") from error
