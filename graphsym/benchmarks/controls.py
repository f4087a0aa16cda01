"""The variants of the molecular network that benchmarks compare, as arguments of `PairGNN`."""

from typing import Any

_FREE_TABLE = {"spherical": False, "penalty_weight": 0.0}

ARMS: dict[str, dict[str, Any]] = {
    "neither": {"pair_features": False, **_FREE_TABLE},
    "pairs": _FREE_TABLE,
    "sphere": {"pair_features": False},
    "both": {},
}
