"""What the PyG and DGL transforms share: pair features of chosen columns of a node attribute."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any, Self

import torch
from torch import Tensor

from graphsym.errors import InputError, NotFittedError
from graphsym.pairs.features import PairFeatures
from graphsym.pairs.pilot import as_columns, endpoint_chunks

MAX_UNNAMED_COLUMNS = 32

EdgeType = tuple[str, str, str]
EndValues = Tensor | tuple[Tensor, Tensor]


class AttributePairs:
    """See `graphsym.transforms.AddPairFeatures` for the arguments."""

    def __init__(
        self,
        node_attr: str | tuple[str, str] = "x",
        columns: int | Sequence[int] | None = None,
        attr_name: str | None = "edge_pair",
        degree: int = 4,
        *,
        edge_types: Sequence[str | EdgeType] | None = None,
        **options: Any,
    ) -> None:
        self.node_attr, self.attr_name = node_attr, attr_name
        self.node_attrs = (node_attr, node_attr) if isinstance(node_attr, str) else tuple(node_attr)
        if len(self.node_attrs) != 2:
            raise InputError(
                f"node_attr must be a name, or one for sources and one for targets: {node_attr!r}"
            )
        self.output_name = "edge_attr" if attr_name is None else attr_name
        self._check_name(self.output_name)
        self.edge_types = None if edge_types is None else _edge_type_list(edge_types)
        self.columns = None if columns is None else _column_numbers(columns)
        self.pairs = PairFeatures(degree, **options)

    @property
    def out_channels(self) -> int:
        return self.pairs.out_channels

    def channel_names(self) -> list[str]:
        name = "|".join(dict.fromkeys(self.node_attrs))
        columns = self.columns or range(self.pairs.num_columns)
        return self.pairs.channel_names([f"{name}[{column}]" for column in columns])

    def state_dict(self) -> dict[str, Tensor]:
        return self.pairs.state_dict() | {"columns": torch.tensor(self.columns or [], dtype=torch.long)}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        columns = state["columns"].tolist() if "columns" in state else None
        if columns and self.columns and columns != self.columns:
            raise InputError(f"the saved transform was fitted on columns {columns}, not {self.columns}")
        self.pairs.load_state_dict({name: values for name, values in state.items() if name != "columns"})

    def scalars(self, attributes: Any, end: int = 0) -> Tensor:
        """The chosen columns, from a mapping of the attributes of source (0) or target (1) nodes."""
        name = self.node_attrs[end]
        if name not in attributes:
            raise InputError(f"the graph has no node attribute {name!r}, only {sorted(attributes.keys())}")
        values = attributes[name]
        if not isinstance(values, Tensor) or values.layout != torch.strided:
            raise InputError(f"the node attribute {name!r} must be a dense tensor")
        values = as_columns(values)
        width = values.shape[1]
        if self.columns is not None:
            if not all(-width <= column < width for column in self.columns):
                raise InputError(f"columns={self.columns} is out of range: {name!r} has {width} column(s)")
            return values[:, self.columns]
        if width > MAX_UNNAMED_COLUMNS or (width > 1 and not values.is_floating_point()):
            raise InputError(
                f"{name!r} has {width} columns of {values.dtype}, like category codes "
                "or a bag of words: name the scalar ones with columns=, or for molecules use AddAtomScalars"
            )
        return values

    def end_values(self, sources: Any, targets: Any) -> EndValues:
        """The scalars for `PairFeatures.edges`: one tensor if both ends share it, which squashes it once."""
        if sources is targets and self.node_attrs[0] == self.node_attrs[1]:
            return self.scalars(sources)
        return self.scalars(sources, 0), self.scalars(targets, 1)

    def _fit(
        self, edges: Iterable[tuple[EndValues, Tensor]], group: "torch.distributed.ProcessGroup | None"
    ) -> Self:
        try:
            self.pairs.fit((chunk for graph in edges for chunk in endpoint_chunks(*graph)), group=group)
        except NotFittedError:
            raise InputError(
                "the data set applies unfitted pair features: fit first, then set dataset.transform"
            ) from None
        return self

    def _features(self, attributes: Any, name: str, values: EndValues, edge_index: Tensor) -> Tensor:
        """What to store as `name` among these edge `attributes`."""
        features = self.pairs.edges(values, edge_index)
        return features if self.attr_name is not None else join_edge_features(attributes.get(name), features)

    def _check_name(self, attr_name: str) -> None:
        """Refuse a name that the graph library would mishandle."""

    def _chosen_types(self, present: Sequence[EdgeType]) -> Sequence[EdgeType]:
        if self.edge_types is None:
            return present
        for wanted in self.edge_types:
            if not any(wanted in (edge_type, edge_type[1]) for edge_type in present):
                raise InputError(f"the graph has no edge type {wanted!r}, only {list(present)}")
        return [kind for kind in present if kind in self.edge_types or kind[1] in self.edge_types]

    @contextmanager
    def _naming(self, edge_type: EdgeType, among_several: bool = True) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if not among_several:
                raise
            raise InputError(f"for {edge_type}: {error} (edge_types= chooses which to pair)") from None

    def __repr__(self) -> str:
        # PyG tells whether a pre_transform has changed by its repr alone.
        return (
            f"{type(self).__name__}(node_attr={self.node_attr!r}, columns={self.columns}, "
            f"attr_name={self.attr_name!r}, edge_types={self.edge_types}, {self.pairs.extra_repr()})"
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


def _edge_type_list(edge_types: Any) -> list[str | EdgeType]:
    is_one = isinstance(edge_types, str) or (
        isinstance(edge_types, tuple) and len(edge_types) == 3 and isinstance(edge_types[0], str)
    )
    chosen = [edge_types] if is_one else list(edge_types)
    if not chosen:
        raise InputError("edge_types is empty: name some, or pass None for all")
    return [kind if isinstance(kind, str) else tuple(kind) for kind in chosen]


def _column_numbers(columns: Any) -> list[int]:
    numbers = torch.as_tensor(columns).tolist() if isinstance(columns, Tensor) else columns
    numbers = list(numbers) if isinstance(numbers, Iterable) else [numbers]
    if not numbers or not all(isinstance(n, Integral) and not isinstance(n, bool) for n in numbers):
        raise InputError(f"columns must be one or more column numbers, not {columns!r}")
    return [int(number) for number in numbers]
