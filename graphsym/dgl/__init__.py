"""The transform, layers and molecules for DGL, over the same modules as their PyG namesakes."""

try:
    import dgl  # noqa: F401
except Exception as error:  # a DGL built for another torch fails in many ways
    raise ImportError(
        f"graphsym.dgl needs a working DGL, but importing it gave {type(error).__name__}: {error}\n"
        "On Python 3.11 run: pip install dgl==1.1.3 (newer releases on PyPI do not import with current torch)"
    ) from None

from graphsym.dgl.add_pair_features import AddPairFeatures
from graphsym.dgl.molecules import MoleculeGraphs
from graphsym.dgl.pair_conv import PairAttentionConv, PairConv

__all__ = ["AddPairFeatures", "MoleculeGraphs", "PairAttentionConv", "PairConv"]
