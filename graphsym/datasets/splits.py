"""Dividing molecules among training, validation and test, with each group of them on one side."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from rdkit import Chem

SPLIT_WORDS = dict.fromkeys(("train", "training"), "train") | dict.fromkeys(("test", "testing"), "test")
SPLIT_WORDS |= dict.fromkeys(("val", "valid", "validation"), "valid")


def scaffold(mol: Chem.Mol) -> str:
    """The Bemis-Murcko scaffold without stereochemistry. It is empty for every acyclic molecule."""
    if not mol.GetRingInfo().NumRings():  # RDKit would first find every distance, in cubic time
        return ""
    core = Chem.MurckoDecompose(mol)
    core.ClearComputedProps()
    core.UpdatePropertyCache(strict=False)  # cutting side chains can leave an odd valence
    Chem.FastFindRings(core)
    return Chem.MolToSmiles(core, isomericSmiles=False)


def identity(mol: Chem.Mol) -> str:
    """Repeated measurements of one molecule share this, so that they cannot straddle a random split."""
    return Chem.MolToSmiles(mol)


def split_groups(groups: Sequence[str], held_out: Mapping[str, float], seed: int) -> list[str]:
    """Each molecule's split: "train", or a name in `held_out`, which gives its share of the molecules.

    Groups are drawn at random. One that would be over half of a held-out split stays in training.
    """
    members = defaultdict(list)
    for index, group in enumerate(groups):
        members[group].append(index)
    names = sorted(members)  # so that the order of the file's rows does not matter
    sizes = {split: max(1, round(share * len(groups))) for split, share in held_out.items()}
    room, splits = dict(sizes), ["train"] * len(groups)
    for drawn in np.random.default_rng(seed).permutation(len(names)):
        rows, split = members[names[drawn]], max(room, key=room.__getitem__)
        if len(rows) <= min(room[split], max(1, sizes[split] // 2)):
            room[split] -= len(rows)
            for index in rows:
                splits[index] = split
    return splits
