"""Putting the embedding table of an existing model on a sphere, and taking it off again.

Each module that holds the table gets a subclass in which reading the attribute gives rows on the sphere,
while the parameter keeps its name, identity and ties. `torch.nn.utils.parametrize` would rename it in the
`state_dict`, which breaks `save_pretrained`, and would forbid pickling.
"""

import math
from functools import cache, partial
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from graphsym.errors import InputError
from graphsym.sphere.embedding import SphericalEmbedding
from graphsym.sphere.penalty import CollisionPenalty
from graphsym.sphere.tables import Rows, check_finite, check_table, distinct_rows, unit_rows

# In a random table, rows * |mean|^2 is about the mean |row|^2. This many times more is no accident.
_OFF_CENTRE = 10


class BoundPenalty(nn.Module):
    """The `CollisionPenalty` of one model's table: call it without arguments. It has no parameters."""

    def __init__(self, embedding: nn.Embedding, penalty: CollisionPenalty, rows: Tensor | None) -> None:
        super().__init__()
        self.penalty, self.rows = penalty, rows
        # Not a submodule, or this module's state_dict would hold the table again.
        object.__setattr__(self, "embedding", embedding)

    def forward(self) -> Tensor:
        return self.penalty(_parameter(cast(nn.Module, self.embedding), "weight"), rows=self.rows)

    def set_progress(self, fraction: float) -> None:
        """Say how much of training is done, from 0 to 1, which anneals tau."""
        self.penalty.set_progress(fraction)


def make_spherical(
    model: nn.Module,
    embedding: nn.Embedding | None = None,
    *,
    penalty: CollisionPenalty | None = None,
    rows: Rows | None = None,
) -> BoundPenalty:
    """Put the rows of the model's token table on a sphere of learned radius, in place; return its penalty.

    A row becomes `sphere_centre + sphere_scale * sqrt(width) * unit row`, and tied layers stay tied.
    `sphere_scale` is a new parameter of the model, so create the optimiser afterwards. The fixed centre is
    the origin for a fresh table. Pretrained rows often lie far to one side, where forcing one length on
    them wrecks a tied head, so they keep their mean as the centre; `a + b - c - d` does not depend on it.

    Args:
        model: Any torch module.
        embedding: The table. By default a Hugging Face model's input embeddings; otherwise the model's
            only `nn.Embedding`, or the only one that is tied to another layer.
        penalty: By default `CollisionPenalty()`.
        rows: The rows to penalise, as indices or a mask. By default all but the padding row.
    """
    embedding = _find_embedding(model) if embedding is None else embedding
    _check_embedding(model, embedding)
    table = embedding.weight
    if rows is None and embedding.padding_idx is not None:
        rows = torch.arange(len(table)) != embedding.padding_idx
    penalised = None if rows is None else distinct_rows(rows, len(table))

    centre, radius = _centre_rows(table.detach())
    embedding.register_buffer("sphere_centre", centre)
    # The size of one entry, not of a row: Adam then moves it as fast as it would grow a free table.
    scale = (radius / math.sqrt(table.shape[1])).to(table.dtype).view(1)
    embedding.register_parameter("sphere_scale", nn.Parameter(scale, table.requires_grad))
    holders = _holders(model, table)
    for module, names in holders.items():
        module.__class__ = _spherical_class(cast(Any, type(module)), names)
        cast(_Spherical, module).sharers = (
            embedding,
            *(other for other in holders if other is not embedding),
        )
    return BoundPenalty(embedding, CollisionPenalty() if penalty is None else penalty, penalised)


def make_plain(model: nn.Module) -> nn.Module:
    """Undo `make_spherical` in place, keeping the outputs: the rows on the sphere become the weights."""
    adapted = [module for module in model.modules() if isinstance(module, _Spherical)]
    if not adapted:
        raise InputError("the model has no table that make_spherical has changed")
    if any(sharer not in adapted for module in adapted for sharer in module.sharers):
        raise InputError("the table is tied to a layer outside this module; give make_plain the whole model")
    with torch.no_grad():
        for embedding in {module.sharers[0] for module in adapted}:
            _parameter(embedding, "weight").copy_(embedding.weight)
            del embedding.sphere_scale, embedding.sphere_centre
    for module in adapted:
        module.__class__ = module.plain_class
        del module.sharers
    return model


def _centre_rows(table: Tensor) -> tuple[Tensor, Tensor]:
    """The sphere's centre, which is subtracted from the non-zero rows in place, and their mean distance."""
    nonzero = table.any(1)
    rows = table[nonzero].float()
    centre = rows.mean(0)
    if (
        len(rows) * centre.square().sum() < _OFF_CENTRE * rows.square().sum(1).mean()
        or (rows == rows[0]).all()
    ):
        centre.zero_()
    centre = centre.to(table.dtype)
    table[nonzero] -= centre
    return centre, torch.linalg.vector_norm(rows - centre, dim=1).mean()


class _Spherical(nn.Module):
    """Mixed into the class of each module that holds the table."""

    plain_class: Any
    table_names: tuple[str, ...]
    sharers: tuple[Any, ...]  # all such modules; the first is the embedding, which has the scale

    def on_sphere(self, vectors: Tensor) -> Tensor:
        embedding = self.sharers[0]
        scaled = unit_rows(vectors) * (embedding.sphere_scale * math.sqrt(vectors.shape[-1]))
        # A zero row, such as padding, stays zero.
        return scaled.addcmul_(vectors.any(-1, keepdim=True).to(scaled.dtype), embedding.sphere_centre)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        # Pickle cannot import a class made at run time, so it is told how to make it again.
        return _blank_module, (self.plain_class, self.table_names), self.__getstate__()


def _scaled_table(module: _Spherical, name: str) -> Tensor:
    return module.on_sphere(_parameter(module, name))


def _look_up(self: Any, input: Tensor) -> Tensor:
    """`nn.Embedding.forward`, normalising only the rows asked for."""
    table = _parameter(self, "weight")
    vectors = F.embedding(
        input, table, self.padding_idx, scale_grad_by_freq=self.scale_grad_by_freq, sparse=self.sparse
    )
    return self.on_sphere(vectors)


@cache
def _spherical_class(plain: Any, names: tuple[str, ...]) -> Any:
    members: dict[str, Any] = {name: property(partial(_scaled_table, name=name)) for name in names}
    if plain.forward is nn.Embedding.forward:
        members["forward"] = _look_up
    members |= {"plain_class": plain, "table_names": names}
    return type(f"Spherical{plain.__name__}", (_Spherical, plain), members)


def _blank_module(plain: type, names: tuple[str, ...]) -> nn.Module:
    return object.__new__(_spherical_class(plain, names))


def _parameter(module: nn.Module, name: str) -> Tensor:
    return cast(Tensor, module._parameters[name])


def _holders(model: nn.Module, table: Tensor | None) -> dict[nn.Module, tuple[str, ...]]:
    """The modules that have `table` as a parameter, and under which names."""
    names = {
        module: tuple(
            name
            for name, parameter in module.named_parameters(recurse=False, remove_duplicate=False)
            if parameter is table
        )
        for module in model.modules()
    }
    return {module: found for module, found in names.items() if found}


def _find_embedding(model: nn.Module) -> Any:
    if hasattr(model, "get_input_embeddings"):
        return cast(Any, model).get_input_embeddings()
    tables = {name: module for name, module in model.named_modules() if isinstance(module, nn.Embedding)}
    tied = [table for table in tables.values() if len(_holders(model, table._parameters.get("weight"))) > 1]
    candidates = tied or list(tables.values())
    if not candidates:
        raise InputError(f"{type(model).__name__} has no nn.Embedding")
    if len({id(table._parameters.get("weight")) for table in candidates}) > 1:
        raise InputError(f"the model has several tables ({', '.join(tables)}); pass one as embedding=")
    return candidates[0]


def _check_embedding(model: nn.Module, embedding: object) -> None:
    if isinstance(embedding, _Spherical | SphericalEmbedding):
        raise InputError("the table is spherical already")
    if not isinstance(embedding, nn.Embedding):
        raise InputError(f"the table must be an nn.Embedding, not {type(embedding).__name__}")
    table = embedding.weight
    if embedding not in _holders(model, table):
        raise InputError("the embedding's weight is not a parameter of the model")
    if embedding.max_norm is not None:
        raise InputError("max_norm would fight the learned length of the rows; set it to None first")
    check_table(table)
    check_finite(table)
    if not table.any():
        raise InputError("every row of the table is zero; initialise or load it before make_spherical")
    if any(other is not table and other.data_ptr() == table.data_ptr() for other in model.parameters()):
        raise InputError(
            "another parameter shares the table's memory without being it; "
            "tie them with `head.weight = embedding.weight`"
        )
