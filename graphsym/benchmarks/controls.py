"""The variants of the molecular network that `bench` and `compare` set against the default."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from graphsym.errors import check_choice

OURS = "ours"


class Arm(NamedTuple):
    """`network` holds arguments of `PairGNN`. `pair_inputs` names what replaces the pair features."""

    description: str
    network: dict[str, Any]
    pair_inputs: str | None = None


_NO_PAIRS = {"pair_features": False}
_FREE_TABLE = {"spherical": False, "penalty_weight": 0.0}

ARMS = {
    OURS: Arm("pair features, and the element table on the sphere with the penalty", {}),
    "no-scalars": Arm("no scalars at all", _NO_PAIRS | {"node_scalars": False}),
    "node-scalars": Arm("the same scalars on the atoms only", _NO_PAIRS),
    "raw": Arm("the two endpoints' scalars as they are", {}, "raw"),
    "sum-product": Arm("an MLP on their sum and product", {}, "sum-product"),
    "monomials": Arm("unwhitened monomials", {}, "monomials"),
    "element-pairs": Arm("a learned table of unordered element pairs", {}, "element-pairs"),
    "as-proposed": Arm("the features exactly as proposed", {}, "as-proposed"),
    "sphere": Arm("the sphere without the penalty", {"penalty_weight": 0.0}),
    "free-table": Arm("a free element table", _FREE_TABLE),
    "neither": Arm("scalars on the atoms only, and a free table", _NO_PAIRS | _FREE_TABLE),
}
MAIN_ARMS = (OURS, "no-scalars", "node-scalars")
PLAIN_ARMS = tuple(name for name, arm in ARMS.items() if arm.pair_inputs is None)


def chosen_arms(names: Iterable[str]) -> list[str]:
    """The default network, then the named controls. "all" names every one."""
    names = list(names)
    for name in names:
        check_choice("the arm", name, (*ARMS, "all"))
    return [name for name in ARMS if name == OURS or name in names or "all" in names]


class Contrast(NamedTuple):
    """Two arms that differ only in one idea."""

    idea: str
    with_it: str
    without_it: str

    @property
    def against(self) -> str:
        return ARMS[self.without_it].description


IDEAS = (
    Contrast("pair features", OURS, "node-scalars"),
    Contrast("the sphere", "sphere", "free-table"),
    Contrast("the collision penalty", OURS, "sphere"),
    Contrast("all three together", OURS, "neither"),
)


def contrasts(controls: Iterable[str]) -> list[Contrast]:
    """`IDEAS`, then the pair features against each further control."""
    covered = {arm for contrast in IDEAS for arm in contrast[1:]}
    return [
        *IDEAS,
        *(Contrast("pair features", OURS, arm) for arm in chosen_arms(controls) if arm not in covered),
    ]
