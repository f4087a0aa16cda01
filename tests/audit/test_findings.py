import pytest
import torch
from scipy.spatial import cKDTree
from torch.nn import functional as F

from graphsym.audit import findings
from graphsym.audit.report import print_findings
from graphsym.audit.sources import NamedTable


def test_nearest_rows_match_a_tree():
    weights = torch.randn(60, 6) + 1
    found = findings.examine(NamedTable("t", weights, {}), top=5)
    unit = F.normalize(weights.double(), dim=1)
    distances, partners = (values[:, 1] for values in cKDTree(unit).query(unit, 2))
    assert found.nearest.tolist() == pytest.approx(distances)
    assert found.pair_distances.tolist() == pytest.approx(sorted(set(distances))[:5])
    assert all(partners[a] == b or partners[b] == a for a, b in found.pairs.tolist())


def test_a_random_table_scores_like_the_reference_and_a_crowded_one_far_below():
    weights = torch.randn(64, 64)
    random, crowded = (findings.examine(NamedTable("t", table, {})) for table in (weights, weights + 1))
    references = [summary.disjoint.distance for summary in random.random_energies]
    assert random.energy.disjoint.distance not in references
    assert random.energy.disjoint.distance == pytest.approx(sum(references) / len(references), abs=0.2)
    assert crowded.energy.disjoint.distance < min(references) - 0.5


def test_a_table_past_the_limit_says_which_rows_were_searched(monkeypatch, capsys):
    monkeypatch.setattr(findings, "MAX_SEARCH_ROWS", 20)
    weights = torch.randn(50, 8)
    weights[12] = 0
    found = findings.examine(NamedTable("t", weights, {}), range(10, 1000))
    print_findings(found)
    printed = capsys.readouterr().out
    assert "covers 39 rows" in printed
    assert "Zero rows left out: 1." in printed
    assert "rows 10:31 only" in printed
    assert set(found.pairs.flatten().tolist()) <= set(range(10, 31)) - {12}
