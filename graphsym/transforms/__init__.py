"""PyG transforms."""

from graphsym.transforms.add_atom_scalars import AddAtomScalars
from graphsym.transforms.add_pair_features import AddPairFeatures

__all__ = ["AddAtomScalars", "AddPairFeatures"]
