"""The variants of the molecular network that benchmarks compare, as arguments of `PairGNN`."""

from typing import Any, NamedTuple

_FREE_TABLE = {"spherical": False, "penalty_weight": 0.0}

ARMS: dict[str, dict[str, Any]] = {
    "neither": {"pair_features": False, **_FREE_TABLE},
    "pairs": _FREE_TABLE,
    "sphere": {"pair_features": False},
    "no-penalty": {"penalty_weight": 0.0},
    "both": {},
}


class Contrast(NamedTuple):
    """Two arms that differ only in one idea."""

    idea: str
    against: str
    with_it: str
    without_it: str


CONTRASTS = (
    Contrast("pair features", "the same scalars on the atoms only", "both", "sphere"),
    Contrast("the sphere", "a free element table (both without the penalty)", "no-penalty", "pairs"),
    Contrast("the collision penalty", "the sphere alone", "both", "no-penalty"),
    Contrast("all three together", "none of them", "both", "neither"),
)
