"""A piecewise-linear distribution function that follows any skew, yet does not amplify rounding."""

import numpy as np

_ORDER_STATISTICS = 4096
_SEGMENTS = 128
_MARGIN = 0.004  # of [0, 1], kept free at each end for values beyond the pilot
_TIE_WIDTH = 1e-5  # of the spread
_CONTINUUM = 48  # more distinct values than this within rounding of each other are no tie
_SINGLE, _DOUBLE = 2.0**-23, 2.0**-46
_TAIL_STEPS = 4.0 ** np.arange(-1, 6)  # in spreads


def rounding_error(values: np.ndarray) -> float:
    """The relative precision of a sample: float32's if that type holds every value exactly."""
    if values.dtype == np.float32:
        return _SINGLE
    with np.errstate(over="ignore"):
        return _SINGLE if np.array_equal(values, values.astype(np.float32)) else _DOUBLE


def quantile_knots(values: np.ndarray) -> np.ndarray:
    """Increasing knots and their levels in (0, 1), as `[2, knots]`. Tied values get their mid-rank."""
    precision = rounding_error(values)
    ordered = values.astype(np.float32 if precision == _SINGLE else np.float64)  # float32 sorts twice as fast
    ordered.sort()
    sample = _evenly_spaced(ordered, _ORDER_STATISTICS).astype(np.float64)
    spread = float(np.ptp(np.quantile(sample, [0.05, 0.95]))) or float(np.ptp(sample))
    for width in (2e-12, 2e-9, 2e-6):
        # A missing-value code such as -9999 widens the spread, but not the rounding in the other values.
        sample = _join_isolated_clusters(sample, width * min(spread, 1.0))
    knots, below, up_to = _resolvable_knots(sample, precision, spread)
    if len(knots) == 1:
        reach = max(abs(knots[0]), 1.0)
        return np.array([[knots[0] - reach, knots[0] + reach], [0.25, 0.75]])
    levels = _MARGIN + (1 - 2 * _MARGIN) * (below + up_to) / (2 * len(sample))

    # The map climbs steeply beside a common value, so it is flat just around one.
    gaps = np.diff(knots, prepend=-np.inf, append=np.inf)
    radii = np.minimum(_TIE_WIDTH * np.maximum(np.abs(knots), spread), np.minimum(gaps[:-1], gaps[1:]) / 4)
    radii[up_to - below <= len(sample) / (2 * _SEGMENTS)] = 0
    knots, levels = np.concatenate([knots - radii, knots + radii]), np.tile(levels, 2)

    # Past the ends it rises on the scale of the bulk, which one far value does not change.
    steps = _TAIL_STEPS * (float(np.ptp(np.quantile(sample, [0.25, 0.75]))) or spread)
    unfilled = 1 / (1 + _TAIL_STEPS)
    knots = np.concatenate([knots, knots.min() - steps, knots.max() + steps])
    levels = np.concatenate([levels, levels.min() * unfilled, 1 - (1 - levels.max()) * unfilled])
    knots, first = np.unique(knots, return_index=True)
    return np.stack([knots, levels[first]])


def _join_isolated_clusters(sample: np.ndarray, width: float) -> np.ndarray:
    """Give one value to each run that is narrower than `width` and far from all others.

    This finds rounding around zero, which no relative tolerance can, and spares the crowded end of a skewed
    distribution, which thins out gradually.
    """
    starts = np.flatnonzero(np.diff(sample, prepend=-np.inf) > 100 * width)
    sizes = np.diff(starts, append=len(sample))
    low, high = sample[starts], sample[starts + sizes - 1]
    is_tie = (high - low <= width) & (((low <= 0) & (high >= 0)) | (high - low <= 1e-3 * np.abs(low)))
    return np.where(is_tie.repeat(sizes), sample[starts + sizes // 2].repeat(sizes), sample)


def _resolvable_knots(sample: np.ndarray, precision: float, spread: float) -> tuple[np.ndarray, ...]:
    """Quantiles far enough apart that rounding cannot matter, and the ranks that each one stands for."""
    distinct = np.unique(sample)  # its quantiles resolve the rare values of a column that is mostly one value
    candidates = np.union1d(
        _evenly_spaced(sample, _SEGMENTS + 1), _evenly_spaced(distinct, _SEGMENTS // 4 + 1)
    )
    ulps = precision * np.abs(candidates)
    wide = np.minimum(2000 * ulps, spread / 1000)
    nearby = distinct.searchsorted(candidates + wide, "right") - distinct.searchsorted(candidates - wide)
    radii = np.maximum(4 * ulps, np.where(nearby > _CONTINUUM, 0, wide))
    copies = sample.searchsorted(candidates, "right") - sample.searchsorted(candidates)
    kept: list[int] = []
    for i in np.argsort(-copies, kind="stable"):  # of two that are too close, keep the commoner
        if np.all(np.abs(candidates[kept] - candidates[i]) > radii[kept] + radii[i]):
            kept.append(i)
    knots, radii = candidates[sorted(kept)], radii[sorted(kept)]
    return knots, sample.searchsorted(knots - radii), sample.searchsorted(knots + radii, "right")


def _evenly_spaced(ordered: np.ndarray, count: int) -> np.ndarray:
    return ordered[np.linspace(0, len(ordered) - 1, min(len(ordered), count)).round().astype(int)]
