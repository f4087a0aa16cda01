"""A swap-invariant encoder of pairs of learned vectors."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import torch
import torch.distributed as dist
from torch import Tensor, nn

from graphsym.errors import InputError, check_integer
from graphsym.models.layer_inputs import NodeTensors, both_sides, check_node_features, edge_columns
from graphsym.pairs.features import PairFeatures
from graphsym.pairs.pilot import endpoint_chunks


class PairEncoder(nn.Module):
    """`out_ij = MLP([phi(P x_i, P x_j), edge_attr_ij])`, so that `out_ij = out_ji`.

    `P` projects a node to `num_scalars` scalars, and `phi` is their `PairFeatures` under the sigmoid squash,
    which has smooth derivatives of every order. It needs no pilot; `refit` can whiten it later.

    Args:
        in_channels: The width of the node vectors, whose entries should be of order 1.
        out_channels: The width of the output: 1 for a link score.
        num_scalars: How many scalars each node is projected to.
        degree: Of the pair features.
        edge_dim: The width of `edge_attr`, if there is one.
        hidden_channels: The MLP's hidden width.
        **options: Passed to `PairFeatures`, such as `shrinkage`.

    Shapes:
        `x` is `[nodes, in_channels]`, or a tuple of two such for a bipartite graph. `edge_index` is any
        `[2, pairs]` list of pairs; without it, the two matrices of `x = (a, b)` are paired row by row.
        The output is `[pairs, out_channels]`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        num_scalars: int = 8,
        degree: int = 4,
        edge_dim: int = 0,
        hidden_channels: int = 64,
        **options: Any,
    ) -> None:
        super().__init__()
        check_integer("in_channels", in_channels, 1)
        check_integer("out_channels", out_channels, 1)
        check_integer("num_scalars", num_scalars, 1)
        check_integer("edge_dim", edge_dim, 0)
        check_integer("hidden_channels", hidden_channels, 1)
        if fixed := sorted({"squash", "include_constant"} & set(options)):
            raise InputError(f"PairEncoder does not take {' or '.join(fixed)}")
        self.edge_dim = edge_dim
        self.project = nn.Linear(in_channels, num_scalars)
        self.pairs = PairFeatures(degree, squash="sigmoid", **options)
        self.hidden = nn.Linear(num_scalars * self.pairs.channels_per_column + edge_dim, hidden_channels)
        self.output = nn.Linear(hidden_channels, out_channels)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new weights and forget any refit."""
        # Inputs of unit variance then give the standard scalars that the squash assumes.
        nn.init.normal_(self.project.weight, std=self.project.in_features**-0.5)
        nn.init.zeros_(self.project.bias)
        self.pairs.assume_standard(self.project.out_features)
        self.hidden.reset_parameters()
        self.output.reset_parameters()

    def forward(
        self, x: NodeTensors, edge_index: Tensor | None = None, edge_attr: Tensor | None = None
    ) -> Tensor:
        return self.decode(self.features(x, edge_index), edge_attr)

    def features(self, x: NodeTensors, edge_index: Tensor | None = None) -> Tensor:
        """The pair features that the MLP reads, `[pairs, num_scalars * (d - 1)]`."""
        scalars = self._scalars(x, edge_index)
        return self.pairs(*scalars) if edge_index is None else self.pairs.edges(scalars, edge_index)

    def decode(self, features: Tensor, edge_attr: Tensor | None = None) -> Tensor:
        """The MLP alone."""
        for columns in edge_columns("edge_attr", edge_attr, features.shape[0], self.edge_dim):
            features = torch.cat([features, columns.to(features.dtype)], dim=1)
        return self.output(nn.functional.silu(self.hidden(features)))

    @torch.no_grad()
    def refit(
        self,
        x: NodeTensors | Iterable[tuple[NodeTensors, Tensor]],
        edge_index: Tensor | None = None,
        *,
        group: "dist.ProcessGroup | None" = None,
    ) -> Self:
        """Whiten the features on these pairs, or an iterable of `(x, edge_index)`; the output is unchanged.

        The MLP's first layer is rewritten in place for the new features, so an optimiser carries on. Under
        `torch.distributed`, every rank of `group` passes its own shard.
        """
        if group is None and dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1:
            raise InputError(
                "refit rewrites weights, so replicas would drift apart: call it on every rank with "
                "group=torch.distributed.group.WORLD, or with the group of ranks that share this model"
            )
        is_one = isinstance(x, Tensor) or edge_index is not None or _is_two_tensors(x)
        before = self.pairs.whitening.clone()
        self.pairs.fit(self._endpoints([(x, edge_index)] if is_one else x), group=group, keep_squash=True)
        # Old features in terms of the new, whose channel 0 is the constant 1.
        change = (before @ self.pairs.cholesky)[:, 1:]
        weight = self.hidden.weight[:, : self.pairs.out_channels]
        rewritten = torch.einsum("hck,ckd->hcd", weight.double().unflatten(1, change.shape[:2]), change)
        self.hidden.bias.add_(rewritten[:, :, 0].sum(1))
        weight.copy_(rewritten[:, :, 1:].flatten(1))
        return self

    def _scalars(self, x: NodeTensors, edge_index: Tensor | None) -> NodeTensors:
        if isinstance(x, Tensor):
            if edge_index is None:
                raise InputError("pass x with edge_index, or a tuple (a, b) to pair row by row")
            return self._project(x)
        first, second = both_sides("x", x)
        return self._project(first), self._project(second)

    def _project(self, x: Tensor) -> Tensor:
        check_node_features(x, self.project.in_features)
        return self.project(x)

    def _endpoints(self, graphs: Any) -> Iterator[Any]:
        for graph in graphs:
            if not isinstance(graph, tuple | list) or len(graph) != 2:
                raise InputError("refit takes x and edge_index, or an iterable of (x, edge_index) tuples")
            x, edge_index = graph
            scalars = self._scalars(x, edge_index)
            yield from [scalars] if edge_index is None else endpoint_chunks(scalars, edge_index)


def _is_two_tensors(x: object) -> bool:
    return isinstance(x, tuple | list) and len(x) == 2 and isinstance(x[0], Tensor)
