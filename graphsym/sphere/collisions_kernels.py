"""The inner loops of the collision search.

They read `squared`, the matrix D of squared distances between rows, so none depends on the width:

    |z_a + z_b - z_c - z_d|^2 = D_ac + D_bd + D_ad + D_bc - D_ab - D_cd

The scans append to `rows` and `scores` what lies below `bound`, and return early once `enough` are there,
so that the caller can tighten the bound. They are serial: a parallel Numba kernel kills forked workers.
"""

from functools import partial

import numpy as np

from graphsym.kernels import kernel

INDEX_BITS = 14
CODE_BITS = 64 - 2 * INDEX_BITS
# In a crowded bucket, each pair is compared with only this many of the pairs that follow it.
BUCKET_WINDOW = 8
SKETCH_WIDTH = 16
# A chi-squared of SKETCH_WIDTH degrees of freedom exceeds this once in a hundred.
_SKETCH_LIMIT = 32.0
# Beyond any squared distance between sums of two rows, as no row is longer than 1.
_FAR = 64.0
_FIXED_POINT = np.float32(2**22)
_STEPS_TO_OPEN_A_ROW = 16


@kernel
def _squared_distance_if_wanted(
    squared: np.ndarray, a: int, b: int, c: int, d: int, max_squared_ratio: float, noise: float
) -> float:
    """`|z_a + z_b - z_c - z_d|^2`, or `_FAR` if its ratio is over the limit."""
    straight = squared[a, c] + squared[b, d]
    crossed = squared[a, d] + squared[b, c]
    score = straight + crossed - squared[a, b] - squared[c, d]
    if max_squared_ratio < np.inf and score + noise > max_squared_ratio * min(straight, crossed):
        return _FAR
    return score


@kernel
def _fill_leans(squared: np.ndarray, a: int, c: int, leans: np.ndarray) -> float:
    """Set `leans[x] = D_cx - D_ax`, and return a tight upper bound on it among the other rows."""
    from_a, from_c = squared[a], squared[c]
    for x in range(len(leans)):
        leans[x] = from_c[x] - from_a[x]
    leans[a] = leans[c] = -_FAR
    # In fixed point, because only an integer maximum vectorises.
    largest = np.int32(-_FAR * _FIXED_POINT)
    for x in range(len(leans)):
        largest = max(largest, np.int32(leans[x] * _FIXED_POINT))
    leans[a] = leans[c] = _FAR
    return (largest + 1) / float(_FIXED_POINT)


@kernel
def _rows_within(shortest: np.ndarray, leans: np.ndarray, slack: float, out: np.ndarray) -> np.ndarray:
    """The rows with `shortest + leans < slack`, listed without a branch."""
    count = np.uint64(0)
    for x in range(len(leans)):
        out[count] = x
        count += np.uint64(shortest[x] + leans[x] < slack)
    return out[:count]


@kernel
def scan_offsets(
    squared: np.ndarray,
    anchors: np.ndarray,
    neighbours: np.ndarray,
    lengths: np.ndarray,
    budget: np.ndarray,
    start: int,
    bound: float,
    max_squared_ratio: float,
    noise: float,
    enough: int,
    rows: np.ndarray,
    scores: np.ndarray,
) -> tuple[int, int]:
    """Match each anchor `z_a - z_c` with every offset `z_d - z_b`, no longer than it, to a neighbour of b.

    `lengths[b]` holds the squared distances to `neighbours[b]`, ascending. The squared distance of a match
    is `D_ac + D_bd + leans[b] - leans[d]`, so the largest lean caps `D_bd`, which rules out most b at once.
    The scan ends when it has used up the steps in `budget[0]`. Returns the next anchor and the number found.
    """
    leans, candidates = np.empty(len(squared), squared.dtype), np.empty(len(squared), np.int64)
    shortest = lengths[:, 0].copy()
    found = 0
    for position in range(start, len(anchors)):
        if found >= enough:
            return position, found
        if budget[0] <= 0:
            break
        a, c = anchors[position]
        length = squared[a, c]
        reach = min(bound, 2 * max_squared_ratio * length - noise) if max_squared_ratio < np.inf else bound
        if reach <= 0:
            continue
        slack = reach - length + _fill_leans(squared, a, c, leans)
        # Offsets that nearly agree have nearly the same length.
        floor = max(0.0, np.sqrt(length) - np.sqrt(reach)) ** 2
        steps = 0
        for b in _rows_within(shortest, leans, slack, candidates):
            steps += _STEPS_TO_OPEN_A_ROW
            ceiling = min(length, slack - leans[b])
            if shortest[b] > ceiling or lengths[b, -1] < floor:
                continue
            for rank in range(np.searchsorted(lengths[b], floor), lengths.shape[1]):
                if lengths[b, rank] > ceiling:
                    break
                steps += 1
                d = neighbours[b, rank]
                if length + lengths[b, rank] + leans[b] - leans[d] >= reach or d in (a, c):
                    continue
                scores[found] = _squared_distance_if_wanted(squared, a, b, c, d, max_squared_ratio, noise)
                rows[found] = a, b, c, d
                found += scores[found] < bound
        budget[0] -= steps
    return len(anchors), found


@kernel
def hash_pair_sums(projections: np.ndarray, keys: np.ndarray) -> None:
    """Give each pair i < j a key: the signs of `projections[:, i] + projections[:, j]`, then i, then j."""
    count = projections.shape[1]
    halves = np.empty((2, count), np.uint32)
    half_bits = CODE_BITS // 2
    filled = 0
    for i in range(count - 1):
        partners = count - 1 - i
        halves[:, :partners] = 0
        # Partners innermost, in 32-bit lanes, so that the loop vectorises.
        for bit in range(CODE_BITS):
            half, others = halves[bit // half_bits], projections[bit, i + 1 :]
            threshold, flag = -projections[bit, i], np.uint32(1 << (bit % half_bits))
            for j in range(partners):
                half[j] |= flag if others[j] > threshold else np.uint32(0)
        block = keys[filled : filled + partners]
        for j in range(partners):
            code = (np.int64(halves[0, j]) << half_bits) | np.int64(halves[1, j])
            block[j] = (code << 2 * INDEX_BITS) | (i << INDEX_BITS) | (i + 1 + j)
        filled += partners


@partial(kernel, fastmath={"reassoc"})
def scan_buckets(
    squared: np.ndarray,
    sketch: np.ndarray,
    keys: np.ndarray,
    bucket_bits: int,
    start: int,
    bound: float,
    max_squared_ratio: float,
    noise: float,
    enough: int,
    rows: np.ndarray,
    scores: np.ndarray,
) -> tuple[int, int]:
    """Match pairs whose sorted keys share `bucket_bits` leading bits. Returns the next key and the count.

    `sketch` holds Gaussian projections of the rows. It fits in the cache, which `squared` does not, and
    rules out most chance matches.
    """
    shift, mask = 64 - bucket_bits, (1 << INDEX_BITS) - 1
    found = 0
    for position in range(start, len(keys) - 1):
        key = keys[position]
        if keys[position + 1] >> shift != key >> shift:
            continue
        if found >= enough:
            return position, found
        a, b = (key >> INDEX_BITS) & mask, key & mask
        for later in range(position + 1, min(position + 1 + BUCKET_WINDOW, len(keys))):
            if keys[later] >> shift != key >> shift:
                break
            c, d = (keys[later] >> INDEX_BITS) & mask, keys[later] & mask
            if c in (a, b) or d in (a, b):
                continue
            estimate = np.float32(0)
            for axis in range(SKETCH_WIDTH):
                gap = sketch[a, axis] + sketch[b, axis] - sketch[c, axis] - sketch[d, axis]
                estimate += gap * gap
            if estimate > _SKETCH_LIMIT * bound:
                continue
            scores[found] = _squared_distance_if_wanted(squared, a, b, c, d, max_squared_ratio, noise)
            rows[found] = a, b, c, d
            found += scores[found] < bound
    return len(keys), found
