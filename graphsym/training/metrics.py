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


def roc_curve(truth: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The counts of false and true positives, from none to all, with a point for each distinct prediction."""
    _, level = np.unique(-predicted, return_inverse=True)
    false, true = (np.append(0, np.bincount(level, weights).cumsum()) for weights in (1 - truth, truth))
    return false, true


def _score_one(metric: str, truth: np.ndarray, predicted: np.ndarray) -> float:
    if metric in HIGHER_IS_BETTER:  # scikit-learn takes longer to import than a small set takes to train
        false, true = roc_curve(truth, predicted)
        if metric == "ap":
            return (np.diff(true) * true[1:] / (true + false)[1:]).sum() / true[-1]
        return (np.diff(false) * (true[1:] + true[:-1])).sum() / (2 * false[-1] * true[-1])
    errors = np.abs(truth - predicted)
    return errors.mean() if metric == "mae" else np.sqrt(np.square(errors).mean())
