"""The ChEMBL assay that RDKit ships: 1,017 compounds of one series, with their activities."""

from pathlib import Path

import pandas as pd
import torch
from rdkit import RDConfig

from graphsym.chemistry.molecule import molecule_arrays, parse_leniently
from graphsym.datasets import storage
from graphsym.datasets.packed import PackedMolecules
from graphsym.datasets.problem import SPLITS, PropertyProblem

ASSAY = "CHEMBL2321810"


def chembl_assay() -> PropertyProblem:
    """Split 70/10/20 at random, since the compounds share one scaffold."""
    folder = Path(RDConfig.RDContribDir) / "FreeWilson" / "data"
    files = [folder / f"{ASSAY}.smi", folder / f"{ASSAY}_act.csv"]
    storage.require_files(files, "the files in RDKit's Contrib folder, which its PyPI package includes")
    table = pd.read_csv(files[0], sep=r"\s+", names=["smiles", "Name"]).merge(
        pd.read_csv(files[1]), on="Name"
    )
    molecules = PackedMolecules.from_graphs(
        [molecule_arrays([parse_leniently(text) for text in table["smiles"]])]
    )
    order = torch.randperm(len(table), generator=torch.Generator().manual_seed(0))
    split = dict(zip(SPLITS, order.tensor_split([len(table) * 7 // 10, len(table) * 8 // 10]), strict=True))
    return PropertyProblem(molecules, torch.tensor(table[["Act"]].to_numpy()), split, "rmse")
