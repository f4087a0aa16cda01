"""The difference between two variants that were trained with the same seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from graphsym.errors import InputError

CONFIDENCE = 0.95
VERDICT_COLOURS = {"helped": "#1a7f37", "hurt": "#c0392b", "no clear difference": "#57606a"}


@dataclass(frozen=True)
class PairedGain:
    """A mean gain with its confidence interval. Positive is better, whichever way the metric runs."""

    mean: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        return "helped" if self.low > 0 else "hurt" if self.high < 0 else "no clear difference"


def paired_gain(
    scores: Sequence[float], controls: Sequence[float], higher_is_better: bool, sampling_variance: float = 0.0
) -> PairedGain:
    """Student's interval for the seed-by-seed gain of `scores` over `controls`.

    Seeds say nothing about the luck of one test set. `sampling_variance`, the variance of the mean gain over
    resampled test sets, adds that, with Satterthwaite's degrees of freedom.
    """
    if len(scores) != len(controls) or len(scores) < 2:
        raise InputError("a paired interval needs the same two or more seeds on both sides")
    gains = np.subtract(scores, controls) * (1 if higher_is_better else -1)
    mean, seed_variance = float(gains.mean()), float(gains.var(ddof=1)) / len(gains)
    variance = seed_variance + sampling_variance
    freedom = (len(gains) - 1) * (variance / seed_variance) ** 2 if seed_variance else math.inf
    margin = float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) * math.sqrt(variance)
    return PairedGain(mean, mean - margin, mean + margin)
