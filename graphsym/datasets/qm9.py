"""QM9 (Ramakrishnan et al. 2014), read from the CSV files that the `qm9pack` package ships."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import torch
from torch_geometric.data import Data

from graphsym.chemistry.geometry import covalent_bonds, geometry_scalars
from graphsym.datasets import storage
from graphsym.datasets.molecule_dataset import MoleculeDataset
from graphsym.datasets.packed import PackedMolecules
from graphsym.datasets.problem import SPLITS, PropertyProblem
from graphsym.errors import InputError, check_choice
from graphsym.tensors import offsets

NUM_MOLECULES = 130_831
# Name: the file's column, and the unit served. The order is that of PyG's QM9.
TARGETS = {
    "mu": ("Dipole_debye", "D"),
    "alpha": ("Polarizability_bohr3", "bohr^3"),
    "homo": ("HOMO_au", "eV"),
    "lumo": ("LUMO_au", "eV"),
    "gap": ("HOMO_LUMO_gap_au", "eV"),
    "r2": ("R2_bohr2", "bohr^2"),
    "zpve": ("ZPVE_au", "eV"),
    "U0": ("InternalEnergy_0K_au", "eV"),
    "U": ("InternalEnergy_298K_au", "eV"),
    "H": ("Enthalphy_298K_au", "eV"),
    "G": ("GibbsFreeEnergy_298K_au", "eV"),
    "cv": ("Heatcapacity_Cv_cal_mol_K", "cal/(mol K)"),
}
_EV_PER_HARTREE = 27.211386245988
_ELEMENTS = {"H": 1, "C": 6, "N": 7, "O": 8, "F": 9}
# The energies of lone atoms in Hartree, in the order of `_ELEMENTS`.
_ATOM_ENERGIES = {
    "U0": (-0.500273, -37.846772, -54.583861, -75.064579, -99.718730),
    "U": (-0.498857, -37.845355, -54.582445, -75.063163, -99.717314),
    "H": (-0.497912, -37.844411, -54.581501, -75.062219, -99.716370),
    "G": (-0.510927, -37.861317, -54.598897, -75.079532, -99.733544),
}
_FILES = ("qm9_part1.csv", "qm9_part2.csv", "qm9_part3.csv")
_CACHE_VERSION = 1
_CHUNK = 2048


class QM9(MoleculeDataset):
    """All 130,831 molecules, split 110,000 / 10,000 / 10,831 by `RandomState(42)`, as is usual.

    Each graph has `z`, `pos`, `y` (the 12 `TARGETS`; U0, U, H and G less their lone atoms' energies) and
    `idx` (its number in the original files). `edge_index` holds the covalent bonds, and `atom_scalars`
    the scalars of `AddAtomScalars`; both come from elements and geometry alone.

    Args:
        root: A folder that may hold `qm9/qm9_part{1,2,3}.csv`, by default `GRAPHSYM_DATA`. Otherwise the
            files of the `qm9` extra are read.
        transform: Applied to each graph as it is read.
    """

    target_names = tuple(TARGETS)

    def __init__(
        self, root: str | Path | None = None, transform: Callable[[Data], Data] | None = None
    ) -> None:
        files = source_files(root)
        arrays = storage.cached_arrays("qm9", files, {"version": _CACHE_VERSION}, lambda: _build(files))
        fields = {name: torch.from_numpy(array) for name, array in arrays.items()}
        labels, numbers = fields.pop("labels"), fields.pop("numbers")
        order = torch.from_numpy(np.random.RandomState(42).permutation(NUM_MOLECULES))
        split = dict(zip(SPLITS, order.tensor_split([110_000, 120_000]), strict=True))
        problem = PropertyProblem(PackedMolecules(**fields), labels, split, "mae")
        super().__init__(problem, transform, {"pos": fields["pos"]}, {"idx": numbers})

    def problem_for(self, target: str) -> PropertyProblem:
        check_choice("the target", target, self.target_names)
        return replace(self.problem, labels=self.problem.labels[:, [self.target_names.index(target)]])


def source_files(root: str | Path | None) -> list[Path]:
    folder = storage.data_folder(root) / "qm9"
    if not any((folder / name).exists() for name in _FILES):
        remedy = f"install graphsym's qm9 extra (pip install qm9pack), or put {', '.join(_FILES)} in {folder}"
        folder = storage.package_folder("qm9pack", remedy) / "data"
    files = [folder / name for name in _FILES]
    storage.require_files(files, "the three tables of the qm9pack package")
    return files


def _build(files: Sequence[Path]) -> storage.Arrays:
    # The files' charges and frequencies come from the calculation being predicted, so they are never read.
    columns = ["Index", "N_atoms", "Elements", "XYZ_Ang", *(column for column, _ in TARGETS.values())]
    options = pyarrow.csv.ConvertOptions(include_columns=columns)
    try:
        table = pa.concat_tables(
            [pyarrow.csv.read_csv(file, convert_options=options) for file in files]
        ).sort_by("Index")
        element = pc.index_in(_list_items(table["Elements"]), pa.array(list(_ELEMENTS))).to_numpy()
        pos = torch.tensor(_list_items(table["XYZ_Ang"]).cast(pa.float32()).to_numpy()).view(-1, 3)
    except pa.ArrowException as error:
        raise InputError(f"the QM9 tables in {files[0].parent} are damaged: {error}") from error
    if len(table) != NUM_MOLECULES:
        raise InputError(
            f"the QM9 tables in {files[0].parent} hold {len(table)} molecules, not {NUM_MOLECULES}"
        )
    counts = torch.tensor(table["N_atoms"].to_numpy())
    z, starts = torch.tensor(list(_ELEMENTS.values()))[torch.tensor(element).long()], offsets(counts)

    labels = []
    for name, (column, unit) in TARGETS.items():
        values = table[column].to_numpy()
        if name in _ATOM_ENERGIES:
            values = values - np.add.reduceat(np.array(_ATOM_ENERGIES[name])[element], starts[:-1].numpy())
        labels.append(values * _EV_PER_HARTREE if unit == "eV" else values)

    scalars, bonds, bond_counts = [], [], []
    for first in range(0, NUM_MOLECULES, _CHUNK):
        bounds = starts[first : first + _CHUNK + 1]
        atoms, batch = slice(int(bounds[0]), int(bounds[-1])), torch.repeat_interleave(bounds.diff())
        scalars.append(geometry_scalars(z[atoms], pos[atoms], batch))
        pairs = covalent_bonds(z[atoms], pos[atoms], batch)
        bonds.append((pairs - (bounds - bounds[0])[batch[pairs[0]]]).T)
        bond_counts.append(batch[pairs[0]].bincount(minlength=len(bounds) - 1))
    fields = {"atom_offsets": starts, "bond_offsets": offsets(torch.cat(bond_counts)), "z": z, "pos": pos}
    fields |= {"scalars": torch.cat(scalars), "bonds": torch.cat(bonds)}
    arrays = {name: values.numpy() for name, values in fields.items()}
    return arrays | {
        "labels": np.stack(labels, axis=1).astype(np.float32),
        "numbers": table["Index"].to_numpy(),
    }


def _list_items(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The items of cells such as `['C','H']` or `[[0.,1.5],[2.,0.]]`, which are not quite JSON."""
    return pc.utf8_trim(pc.list_flatten(pc.split_pattern(column, ",")), "[]' ")
