import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from graphsym.training.metrics import score


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 4)), max_size=30))
def test_ranking_scores_equal_scikit_learns_under_ties(pairs):
    labels, predictions = torch.tensor([(0, 2), (1, 2), *pairs]).float().split(1, dim=1)
    assert score("roc_auc", labels, predictions) == pytest.approx(roc_auc_score(labels, predictions))
    assert score("ap", labels, predictions) == pytest.approx(average_precision_score(labels, predictions))
