"""The `ogbg-mol*` data sets, read from OGB's plain CSV files."""

import runpy
import zipfile
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rdkit
import torch
from torch import Tensor
from torch_geometric.data import Data

from graphsym.chemistry.alignment import molecule_with_atoms
from graphsym.chemistry.elements import from_ogb_code
from graphsym.chemistry.molecule import molecule_arrays
from graphsym.datasets import storage
from graphsym.datasets.molecule_dataset import MoleculeDataset
from graphsym.datasets.packed import PackedMolecules
from graphsym.datasets.problem import SPLITS, PropertyProblem
from graphsym.errors import InputError, check_choice
from graphsym.models.molecule_batch import with_cip_labels
from graphsym.tensors import offsets
from graphsym.terminal import progress_bar

_CACHE_VERSION = 2
_CHUNK = 256
_RAW_FILES = ("num-node-list", "num-edge-list", "node-feat", "edge", "edge-feat", "graph-label")


class OGBMolecules(MoleculeDataset):
    """An `ogbg-mol*` data set with its official scaffold split.

    `x`, `edge_index`, `edge_attr` and `y` are OGB's own. Each graph also has `smiles`, `z`, `cip_label`,
    and the `atom_scalars` that `AddAtomScalars` would give it.

    Args:
        name: Such as "ogbg-molhiv", or "molhiv".
        root: A folder that holds `ogb/ogbg_molhiv`, by default `GRAPHSYM_DATA`. It is never written to: a
            set that it lacks is downloaded to the cache folder.
        transform: Applied to each graph as it is read.
    """

    def __init__(
        self, name: str, root: str | Path | None = None, transform: Callable[[Data], Data] | None = None
    ) -> None:
        self.name = "ogbg-" + str(name).lower().replace("_", "-").removeprefix("ogbg-")
        check_choice("the data set", self.name, list(_catalogue()))
        about = _catalogue()[self.name]
        contents = f"the contents of {about['url']}"
        folder = storage.locate(
            f"ogb/{self.name.replace('-', '_')}", root, lambda to: _fetch(about["url"], to), contents
        )
        files = {name: folder / "raw" / f"{name}.csv.gz" for name in _RAW_FILES}
        files |= {name: folder / "split" / about["split"] / f"{name}.csv.gz" for name in SPLITS}
        files["mol"] = folder / "mapping" / "mol.csv.gz"
        storage.require_files(list(files.values()), contents)
        smiles = _read(files["mol"], usecols=["smiles"], keep_default_na=False)["smiles"].str.strip().tolist()
        options = {"version": _CACHE_VERSION, "rdkit": rdkit.__version__}
        arrays = storage.cached_arrays(
            self.name, list(files.values()), options, lambda: _build(files, smiles, int(about["num tasks"]))
        )
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        molecules = PackedMolecules(
            atom_offsets=offsets(tensors["num-node-list"]),
            bond_offsets=offsets(tensors["num-edge-list"]),
            z=tensors["z"],
            scalars=tensors["scalars"],
            bonds=tensors["edge"],
            atom_codes=with_cip_labels(tensors["node-feat"], tensors["cip_label"]),
            bond_codes=tensors["edge-feat"],
        )
        split = {name: tensors[name] for name in SPLITS}
        problem = PropertyProblem(
            molecules, tensors["graph-label"], split, about["eval metric"].replace("rocauc", "roc_auc")
        )
        per_atom = {"x": tensors["node-feat"].long(), "cip_label": tensors["cip_label"].long()}
        super().__init__(problem, transform, per_atom, {"smiles": smiles})

    def evaluate(self, y_true: Tensor, y_pred: Tensor) -> float:
        """The official metric by OGB's own evaluator, for `[molecules, targets]` labels and predictions."""
        y_true, y_pred = (torch.as_tensor(values).double() for values in (y_true, y_pred))
        if not y_pred.isfinite().all():
            raise InputError("the predictions hold NaN or infinity")
        try:
            (score,) = _evaluator_class()(self.name).eval({"y_true": y_true, "y_pred": y_pred}).values()
        except (RuntimeError, ValueError) as error:
            raise InputError(f"OGB cannot score these predictions: {error}") from error
        return float(score)


def _ogb_file(name: str) -> Path:
    """Importing `ogb` would start an online version check and import DGL, so its files are read directly."""
    return storage.package_folder("ogb", "pip install ogb") / "graphproppred" / name


@cache
def _catalogue() -> dict[str, dict[str, str]]:
    sets = pd.read_csv(_ogb_file("master.csv"), index_col=0, keep_default_na=False).to_dict()
    return {name: about for name, about in sets.items() if name.startswith("ogbg-mol")}


@cache
def _evaluator_class() -> Any:
    return runpy.run_path(str(_ogb_file("evaluate.py")))["Evaluator"]


def _fetch(url: str, folder: Path) -> None:
    archive = storage.download(url, folder)
    try:
        with zipfile.ZipFile(archive) as contents:
            contents.extractall(folder)
    except zipfile.BadZipFile as error:
        raise InputError(f"{url} is not a whole zip file") from error
    archive.unlink()
    for part in list((folder / archive.stem).iterdir()):
        part.rename(folder / part.name)
    (folder / archive.stem).rmdir()


def _read(path: Path, **options: Any) -> pd.DataFrame:
    try:
        return pd.read_csv(path, **options)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"{path} is damaged: {error}") from error


def _build(files: dict[str, Path], smiles: list[str], targets: int) -> storage.Arrays:
    formats: dict[str, dict[str, Any]] = {
        "node-feat": {"dtype": np.uint8},
        "edge-feat": {"dtype": np.uint8},
        "graph-label": {"dtype": np.float32, "names": range(targets), "skip_blank_lines": False},
    }
    arrays = {
        name: _read(files[name], header=None, **formats.get(name, {"dtype": np.int64})).to_numpy()
        for name in (*_RAW_FILES, *SPLITS)
    }
    arrays |= {name: arrays[name].ravel() for name in ("num-node-list", "num-edge-list", *SPLITS)}
    counts = arrays["num-node-list"]
    rows = {
        "mol": len(counts),
        "graph-label": len(counts),
        "num-edge-list": len(counts),
        "node-feat": counts.sum(),
    }
    rows |= dict.fromkeys(("edge", "edge-feat"), arrays["num-edge-list"].sum())
    for name, expected in rows.items():
        if (found := len(smiles if name == "mol" else arrays[name])) != expected:
            raise InputError(f"{files[name]} has {found} rows where the other files imply {expected}")

    z = from_ogb_code(arrays["node-feat"][:, 0].astype(np.int64))
    parts = []
    with progress_bar("featurising", len(smiles)) as advance:
        for first in range(0, len(smiles), _CHUNK):
            chunk = slice(first, first + _CHUNK)
            parts.append(molecule_arrays(list(map(molecule_with_atoms, smiles[chunk], counts[chunk]))))
            advance(_CHUNK)
    parsed = PackedMolecules.from_graphs(parts)
    if len(wrong := np.flatnonzero(parsed.z.numpy() != z)):
        text = smiles[counts.cumsum().searchsorted(wrong[0], "right")]
        raise InputError(f"{files['mol']}: the atoms of {text!r} are not those of its graph")
    labels = np.concatenate([part.atom_codes[:, 0] for part in parts])
    return arrays | {"z": z, "scalars": parsed.scalars.numpy(), "cip_label": labels}
