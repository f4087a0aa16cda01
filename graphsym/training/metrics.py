"""Scores of predictions, averaged over the targets for which they are defined."""

import math

import numpy as np
from torch import Tensor

HIGHER_IS_BETTER = frozenset({"roc_auc", "ap"})


def score(metric: str, labels: Tensor, predictions: Tensor) -> float:
    """Both are `[molecules, targets]`, and NaN labels are skipped. NaN if no target can be scored."""
    scores = []
    for truth, predicted in zip(
        *(t.double().numpy(force=True).T for t in (labels, predictions)), strict=True
    ):
        known = ~np.isnan(truth)
        if len(np.unique(truth[known])) >= (2 if metric in HIGHER_IS_BETTER else 1):
            scores.append(_score_one(metric, truth[known], predicted[known]))
    return float(np.mean(scores)) if scores else math.nan


def _score_one(metric: str, truth: np.ndarray, predicted: np.ndarray) -> float:
    if metric in HIGHER_IS_BETTER:
        from sklearn.metrics import average_precision_score, roc_auc_score  # slow to import

        return (roc_auc_score if metric == "roc_auc" else average_precision_score)(truth, predicted)
    errors = np.abs(truth - predicted)
    return errors.mean() if metric == "mae" else np.sqrt(np.square(errors).mean())
