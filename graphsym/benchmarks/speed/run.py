"""Running groups of rows, and laying them out."""

import importlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict

import torch

from graphsym.benchmarks.speed import GROUPS
from graphsym.benchmarks.speed.race import Cost, Row, Settings
from graphsym.benchmarks.study import Study
from graphsym.errors import check_choice
from graphsym.terminal import progress_bar

HEADER = ("work", "size", "graphsym", "MB", "peer", "its time", "MB", "ratio", "must", "floor", "note")


def run_speed(study: Study, groups: Sequence[str], settings: Settings) -> Iterator[tuple[str, list[Row]]]:
    """Each group's rows, which are also saved as `<group>.json`. Timings are never reused."""
    for group in groups:
        check_choice("the group", group, GROUPS)
    for group in groups:
        torch.manual_seed(0)
        rows = []
        with progress_bar(group, None) as advance:
            for row in importlib.import_module(f"graphsym.benchmarks.speed.{group}").rows(settings):
                rows.append(row)
                advance(note=f"{row.work}: done")
        study.save(
            group, {"quick": settings.quick, "rows": [asdict(row) | {"ratio": row.ratio} for row in rows]}
        )
        yield group, rows


def cells(row: Row) -> list[str]:
    ratio = must = ""
    if row.ratio is not None:
        ratio = f"{row.ratio:.3g}x"
        must = "" if row.must is None else f"{row.must:.2g}x {'met' if row.ratio >= row.must else 'MISSED'}"
    floor = "" if row.floor is None else _duration(row.floor)
    return [
        row.work,
        row.size,
        *_cost(row.ours),
        row.peer_name,
        *_cost(row.peer),
        ratio,
        must,
        floor,
        row.note,
    ]


def _cost(cost: Cost | None) -> tuple[str, str]:
    return ("", "") if cost is None else (_duration(cost.seconds), f"{cost.megabytes:.0f}")


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "us")
    return f"{seconds * scale:.3g} {unit}"
