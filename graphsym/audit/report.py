"""The audit as text."""

import math
from statistics import fmean

from graphsym.audit.findings import FOUR_WAY_RATIO, Findings
from graphsym.audit.sources import NamedTable
from graphsym.terminal import print_table, say


def print_findings(findings: Findings) -> None:
    _print_scope(findings)
    _print_energy(findings)
    _print_pairs(findings)
    _print_collisions(findings)


def equation(table: NamedTable, rows: list[int]) -> str:
    a, b, c, d = map(table.label, rows)
    return f"{a} + {b} ~ {c} + {d}"


def _print_scope(findings: Findings) -> None:
    count, width = findings.table.weights.shape
    say(f"{findings.table.title}, {count:,} x {width:,}")
    zeros = f" Zero rows left out: {findings.zero_rows:,}." if findings.zero_rows else ""
    say(f"The energy covers {findings.energy.rows:,} rows, scaled to unit length.{zeros}")
    if len(findings.searched) < findings.energy.rows:
        first, last = findings.searched[[0, -1]].tolist()
        say(
            f"The lists cover rows {first}:{last + 1} only, the most that one search takes; "
            f"--rows {last + 1}: goes on from there."
        )


def _print_energy(findings: Findings) -> None:
    energy = findings.energy
    lines = []
    for part, meaning in (("shared", "near-duplicates"), ("disjoint", "collisions")):
        ours, random = getattr(energy, part), [getattr(other, part) for other in findings.random_energies]
        interval = "exact" if energy.exact else f"{ours.low:.3f} to {ours.high:.3f}"
        times = math.exp(ours.log_energy - fmean(other.log_energy for other in random))
        random_distance = fmean(other.distance for other in random)
        lines.append((f"{part} ({meaning})", ours.distance, interval, random_distance, f"{times:.3g} times"))
    method = "" if energy.exact else f", mean of {energy.subsets} subsets of {energy.subset_rows} rows"
    print_table(
        f"Energy at tau {energy.tau}{method}. D is a soft minimum squared distance: larger is further apart.",
        ["part", "D", "95% interval", "D of a random table", "energy against random"],
        lines,
    )


def _print_pairs(findings: Findings) -> None:
    print_table(
        f"Near-duplicates: the closest rows. The median row is {findings.nearest.median():.3f} from its "
        f"nearest ({findings.random_nearest.median():.3f} in a random table).",
        ["a ~ b", "distance", "rows"],
        [
            (" ~ ".join(map(findings.table.label, rows)), distance, _numbers(rows))
            for rows, distance in zip(findings.pairs.tolist(), findings.pair_distances.tolist(), strict=True)
        ],
    )


def _print_collisions(findings: Findings) -> None:
    found = findings.collisions
    title = f"Four-way collisions ({'exact' if found.exact else 'approximate search: some may be missed'})"
    if len(found.indices):
        columns = found.indices.tolist(), found.distances.tolist(), found.ratios.tolist()
        print_table(
            title,
            ["a + b ~ c + d", "distance", "ratio", "rows"],
            [
                (equation(findings.table, rows), distance, ratio, _numbers(rows))
                for rows, distance, ratio in zip(*columns, strict=True)
            ],
        )
        say("Some of these may be meaningful analogies (a is to c as d is to b), which a model may need.")
    else:
        say(f"\n{title}: none found.")
    say(f"Only ratios up to {FOUR_WAY_RATIO} count: near 1, four rows are merely two pairs of similar ones.")
    if findings.margin is not None and len(findings.margin.indices):
        (rows,), (distance,) = (values.tolist() for values in findings.margin)
        say(f"Exact margin, of any ratio: {distance:#.4g}, at {equation(findings.table, rows)}")


def _numbers(rows: list[int]) -> str:
    return " ".join(map(str, rows))
