"""What the PyG and DGL transforms share: pair features of chosen columns of a node attribute."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from graphsym.errors import InputError
from graphsym.pairs.features import PairFeatures
from graphsym.pairs.pilot import as_columns

MAX_UNNAMED_COLUMNS = 32


class AttributePairs:
    """See `graphsym.transforms.AddPairFeatures` for the arguments."""

    def __init__(
        self,
        node_attr: str = "x",
        columns: int | Sequence[int] | None = None,
        attr_name: str | None = "edge_pair",
        degree: int = 4,
        **options: Any,
    ) -> None:
        self.node_attr, self.attr_name = node_attr, attr_name
        self.columns = None if columns is None else _column_numbers(columns)
        self.pairs = PairFeatures(degree, **options)

    @property
    def out_channels(self) -> int:
        return self.pairs.out_channels

    def channel_names(self) -> list[str]:
        columns = self.columns or range(self.pairs.num_columns)
        return self.pairs.channel_names([f"{self.node_attr}[{column}]" for column in columns])

    def state_dict(self) -> dict[str, Tensor]:
        return self.pairs.state_dict()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.pairs.load_state_dict(state)

    def scalars(self, attributes: Any) -> Tensor:
        """The chosen columns, from a mapping of node attributes."""
        if self.node_attr not in attributes:
            raise InputError(
                f"the graph has no node attribute {self.node_attr!r}, only {sorted(attributes.keys())}"
            )
        values = attributes[self.node_attr]
        if not isinstance(values, Tensor) or values.layout != torch.strided:
            raise InputError(f"the node attribute {self.node_attr!r} must be a dense tensor")
        values = as_columns(values)
        width = values.shape[1]
        if self.columns is not None:
            if not all(-width <= column < width for column in self.columns):
                raise InputError(
                    f"columns={self.columns} is out of range: {self.node_attr!r} has {width} column(s)"
                )
            return values[:, self.columns]
        if width > MAX_UNNAMED_COLUMNS or (width > 1 and not values.is_floating_point()):
            raise InputError(
                f"{self.node_attr!r} has {width} columns of {values.dtype}, like category codes "
                "or a bag of words: name the scalar ones with columns=, or for molecules use AddAtomScalars"
            )
        return values

    def __repr__(self) -> str:
        # PyG tells whether a pre_transform has changed by its repr alone.
        return (
            f"{type(self).__name__}(node_attr={self.node_attr!r}, columns={self.columns}, "
            f"attr_name={self.attr_name!r}, {self.pairs.extra_repr()})"
        )


def join_edge_features(existing: Tensor | None, features: Tensor) -> Tensor:
    """`features` after the columns of `existing`, whose floating type they take."""
    if existing is None:
        return features
    if existing.ndim not in (1, 2) or existing.shape[0] != features.shape[0]:
        raise InputError(
            f"edge attributes of shape {list(existing.shape)} do not fit {features.shape[0]} edges"
        )
    if existing.is_floating_point():
        features = features.to(existing.dtype)
    return torch.cat([existing.unsqueeze(1) if existing.ndim == 1 else existing, features], dim=1)


def _column_numbers(columns: Any) -> list[int]:
    numbers = torch.as_tensor(columns).tolist() if isinstance(columns, Tensor) else columns
    numbers = [numbers] if isinstance(numbers, Integral) else list(numbers)
    if not numbers or not all(isinstance(n, Integral) and not isinstance(n, bool) for n in numbers):
        raise InputError(f"columns must be one or more column numbers, not {columns!r}")
    return [int(number) for number in numbers]
