"""Reading tables and their row names. Only data is read: nothing is unpickled and no model code is run."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from graphsym.audit.hub import hub_files, token_names
from graphsym.errors import InputError
from graphsym.sphere.tables import check_finite, check_table

_WEIGHTS = "model.safetensors"
_PICKLES = {".bin", ".ckpt", ".pickle", ".pkl", ".pt", ".pth"}
_TOKEN_TABLE = re.compile(
    r"(^|\.)(wte|word_embeddings?|embed_tokens|embed_in|tok(en)?_embeddings?|embeddings?|shared)\.weight$"
)
_NAMES_LISTED = 12


@dataclass(frozen=True)
class NamedTable:
    """A table, its title, and names for some of its rows. Only the rows in `in_use` mean anything."""

    title: str
    weights: Tensor
    names: Mapping[int, str]
    in_use: Sequence[int] | None = None

    def label(self, row: int) -> str:
        return self.names.get(row, f"#{row}")


def read_tables(source: str, tensor: str | None = None, names: Path | None = None) -> list[NamedTable]:
    """The tables of a `.npy` or `.safetensors` file, a model folder, or a Hugging Face model name."""
    tables = _read_source(source, tensor)
    for table in tables:
        check_table(table.weights)
        check_finite(table.weights)
    if names is not None:
        tables = [replace(table, names=_read_names(names, len(table.weights))) for table in tables]
    return tables


def _read_source(source: str, tensor: str | None) -> list[NamedTable]:
    path = Path(source)
    if (path / "model.json").is_file():
        return _read_saved_model(path, tensor)
    if path.is_dir():
        return [_read_hugging_face(source, lambda name: _if_file(path / name), tensor)]
    suffix = path.suffix.lower()
    if suffix in _PICKLES:
        raise InputError(f"{source} is a pickle, which can run code; save the table as .safetensors or .npy")
    if path.is_file():
        if suffix == ".npy" and tensor is not None:
            raise InputError("a .npy file holds one table, so leave out --tensor")
        if suffix == ".npy":
            return [NamedTable(path.name, _read_npy(path), {})]
        if suffix == ".safetensors":
            name = _choose_tensor(_matrix_names(path), tensor, source)
            return [NamedTable(f"{path.name}: {name}", _read_tensor(path, name), {})]
        raise InputError(f"cannot read {source}: give a .npy or .safetensors file, or a model's folder")
    if suffix in {".npy", ".safetensors"} or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", source):
        raise InputError(f"{source} does not exist")
    return [_read_hugging_face(source, hub_files(source), tensor)]


def _read_saved_model(folder: Path, tensor: str | None) -> list[NamedTable]:
    """The element table of each member of a graphsym model, at the elements seen in training."""
    from rdkit.Chem import GetPeriodicTable

    from graphsym.training.saved_model import SavedModel

    model = SavedModel.load(folder)
    symbols = {number: GetPeriodicTable().GetElementSymbol(number) for number in model.seen_elements}
    tables = {
        f"members.{i}": member.network.elements.weight.detach().cpu()
        for i, member in enumerate(model.members)
    }
    chosen = (
        list(tables) if tensor is None else [_choose_tensor(list(tables), tensor, f"the members of {folder}")]
    )
    return [NamedTable(f"{folder}: {name}", tables[name], symbols, model.seen_elements) for name in chosen]


def _read_hugging_face(source: str, fetch: Callable[[str], Path | None], tensor: str | None) -> NamedTable:
    """`fetch` gives one of the model's files, or None. Of a sharded model, only one shard is fetched."""
    if weights := fetch(_WEIGHTS):
        name = _choose_tensor(_matrix_names(weights), tensor, source)
    elif index := fetch(f"{_WEIGHTS}.index.json"):
        with _reading(index):
            shards = dict(_read_json(index)["weight_map"])
        name = _choose_tensor(list(shards), tensor, source)
        weights = fetch(Path(shards[name]).name)
    if weights is None:
        raise InputError(f"{source} has no {_WEIGHTS}, or lacks a shard of it; pickled weights are not read")
    table = _read_tensor(weights, name)
    tokenizer = fetch("tokenizer.json") if _TOKEN_TABLE.search(name) else None
    return NamedTable(f"{source}: {name}", table, {} if tokenizer is None else token_names(tokenizer))


def _choose_tensor(names: list[str], wanted: str | None, source: str) -> str:
    if wanted in names:
        return str(wanted)
    likely = [name for name in names if _TOKEN_TABLE.search(name)]
    if wanted is None and len(likely or names) == 1:
        return (likely or names)[0]
    if not names:
        raise InputError(f"there is no two-dimensional tensor in {source}")
    listed = sorted(names, key=lambda name: (name not in likely, "emb" not in name))[:_NAMES_LISTED]
    problem = "cannot tell which is the table" if wanted is None else f"there is no table named {wanted!r}"
    more = f" and {len(names) - len(listed)} more" if len(names) > len(listed) else ""
    raise InputError(f"{problem} in {source}; choose with --tensor from {', '.join(listed)}{more}")


def _matrix_names(path: Path) -> list[str]:
    with _reading(path), safe_open(path, "pt") as file:
        names = file.keys()
        return [name for name in names if len(file.get_slice(name).get_shape()) == 2]


def _read_tensor(path: Path, name: str) -> Tensor:
    with _reading(path), safe_open(path, "pt") as file:
        table = file.get_tensor(name)
    # Torch can store 8-bit floats but not compute with them.
    return table.float() if table.is_floating_point() and table.element_size() == 1 else table


def _read_npy(path: Path) -> Tensor:
    with _reading(path), path.open("rb") as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
    if array.dtype.kind not in "fiu":
        raise InputError(f"{path} must hold real numbers, not {array.dtype}")
    return torch.from_numpy(np.asarray(array, np.float32 if array.itemsize <= 4 else np.float64, order="C"))


def _read_names(path: Path, rows: int) -> dict[int, str]:
    # Not `splitlines`, which also splits at characters that are tokens in some vocabularies.
    with _reading(path):
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    while len(lines) > rows and not lines[-1]:
        lines.pop()
    if len(lines) != rows or not lines[-1]:
        raise InputError(
            f"{path} has {len(lines) - (not lines[-1])} lines but the table has {rows} rows; "
            "give one name a line, without a header"
        )
    return {row: repr(line) for row, line in enumerate(lines)}


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _if_file(path: Path) -> Path | None:
    return path if path.is_file() else None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Report what a library says about a damaged file as an `InputError`."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"cannot read {path}: it has no entry {error}") from error
    except (ValueError, TypeError, RuntimeError, SafetensorError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
