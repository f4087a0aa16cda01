"""What the layers of every graph library accept, and the checks on it."""

from torch import Tensor

from graphsym.errors import InputError

NodeTensors = Tensor | tuple[Tensor, Tensor]


def both_sides(name: str, values: NodeTensors) -> tuple[Tensor, Tensor]:
    """One tensor for each end of the edges, which only a bipartite graph gives separately."""
    sides = values if isinstance(values, (tuple, list)) else (values, values)  # torch 2.3 compiles no `|`
    if len(sides) != 2 or not all(isinstance(side, Tensor) for side in sides):
        raise InputError(f"{name} must be a tensor, or for a bipartite graph a tuple of two")
    return sides[0], sides[1]


def check_node_features(x: Tensor, width: int) -> None:
    """A `width` of 0 is that of a lazy layer, which takes any."""
    if x.ndim != 2 or (width and x.shape[1] != width):
        raise InputError(f"node features must have shape [nodes, {width or 'width'}], not {list(x.shape)}")
    if not x.is_floating_point():
        raise InputError(f"node features must be floating point, not {x.dtype}: embed category codes first")


def edge_columns(name: str, values: Tensor | None, edges: int, width: int) -> list[Tensor]:
    """`values` as a list of one `[edges, width]` matrix, or of none if it is rightly absent."""
    if values is None:
        if width:
            raise InputError(f"this layer needs {name} with {width} columns")
        return []
    values = values.unsqueeze(1) if values.ndim == 1 else values
    if values.ndim != 2 or values.shape[1] != width:
        raise InputError(f"this layer takes {name} with {width} columns, not shape {list(values.shape)}")
    if values.shape[0] != edges:
        raise InputError(f"{name} has {values.shape[0]} rows for {edges} edges: were edges changed after it?")
    return [values]
