"""Two searches for the quadruples with the smallest `|z_a + z_b - z_c - z_d|`, feeding one shortlist.

The offset scan compares `z_a - z_c` with `z_d - z_b` among near neighbours. With every row a neighbour
it is exhaustive; otherwise it finds the loose collisions among related rows that trained tables have.
Hashing the pair sums then finds tight collisions whose rows are not among each other's nearest.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from graphsym.sphere import collisions_kernels as kernels

# Offsets scanned, shared among the rows: all of them at 512 rows, 16 a row at 16,384.
_OFFSETS = 512 * 512
# In a narrow table little can be ruled out unseen, so the scan is cut off; hashing works well there.
_OFFSET_STEPS = 3e9
# One round of hashing catches about two thirds of the collisions at distance 0.05, so four miss about 1%.
_MIN_ROUNDS, _MAX_ROUNDS = 4, 16
_KEYS_IN_ALL_ROUNDS = 50_000_000
# Bits beyond those that tell all pairs apart; with fewer, chance matches dominate the time.
_SPARE_BITS = 7
_CANDIDATES_PER_MERGE = 1024


class _Shortlist:
    """The best `size` distinct quadruples so far."""

    def __init__(self, size: int, max_ratio: float, noise: float) -> None:
        self.size, self.max_ratio, self.noise = size, max_ratio, noise
        self.rows = np.empty((0, 4), np.int64)
        self.scores = np.empty(0)

    @property
    def bound(self) -> float:
        """What a newcomer must beat. Ties within rounding lose, as copies of a row tie without end."""
        farthest = 4.0**2
        return self.scores[-1] - self.noise if len(self.scores) == self.size else farthest + 1

    def collect(self, scan: Callable[..., tuple[int, int]], steps: int) -> None:
        """Run a scan to its end, pausing it to merge what it found."""
        enough = max(self.size, _CANDIDATES_PER_MERGE)
        rows, scores = np.empty((enough + _OFFSETS, 4), np.int64), np.empty(enough + _OFFSETS)
        step = 0
        while step < steps and self.bound > 0:
            step, found = scan(step, self.bound, self.max_ratio**2, self.noise, enough, rows, scores)
            self._merge(rows[:found], scores[:found])

    def _merge(self, rows: np.ndarray, scores: np.ndarray) -> None:
        rows, scores = np.concatenate([self.rows, rows]), np.concatenate([self.scores, scores])
        pairs = np.sort(rows.reshape(-1, 2, 2)) @ [1 << kernels.INDEX_BITS, 1]
        _, distinct = np.unique(np.sort(pairs) @ [1 << 2 * kernels.INDEX_BITS, 1], return_index=True)
        best = distinct[np.argsort(scores[distinct], kind="stable")[: self.size]]
        self.rows, self.scores = rows[best], scores[best]


def search(points: Tensor, k: int, max_ratio: float, *, exact: bool, seed: int) -> Tensor:
    """Up to `k` quadruples of rows of `points`, a float64 matrix on the CPU with rows no longer than 1."""
    # Shifting and scaling keep the ranking. When rows share a direction, they save precision and the hash.
    centred = points - points.mean(0)
    centred = (centred / centred.norm(dim=1).max().clamp(min=1e-3)).to(
        torch.float64 if exact else torch.float32
    )
    shortlist = _Shortlist(k, max_ratio, noise=16 * torch.finfo(centred.dtype).eps)
    squared = squared_distances(centred)
    _scan_offsets(squared, shortlist, exact)
    if not exact:
        _scan_hashed_sums(centred, squared, shortlist, seed)
    return torch.from_numpy(shortlist.rows)


def squared_distances(points: Tensor) -> Tensor:
    """Between all rows, in one allocation. The diagonal is infinite, so that no row is its own neighbour."""
    norms = points.square().sum(1)
    squared = torch.addmm(norms, points, points.T, alpha=-2).add_(norms[:, None])
    return squared.clamp_(min=0).fill_diagonal_(torch.inf)


def _scan_offsets(squared: Tensor, shortlist: _Shortlist, exact: bool) -> None:
    count = len(squared)
    lengths, neighbours = squared.topk(min(count - 1, _OFFSETS // count), largest=False)
    # Every row's nearest neighbour comes before any row's second, in case the scan is cut off.
    anchors = torch.stack([torch.arange(count).expand_as(neighbours.T), neighbours.T], -1).view(-1, 2)
    if exact:
        anchors = anchors[anchors[:, 0] < anchors[:, 1]]
    arrays = (tensor.numpy() for tensor in (squared.fill_diagonal_(0), anchors, neighbours, lengths))
    budget = np.array([np.inf if exact else _OFFSET_STEPS])
    shortlist.collect(partial(kernels.scan_offsets, *arrays, budget), len(anchors))


def _scan_hashed_sums(centred: Tensor, squared: Tensor, shortlist: _Shortlist, seed: int) -> None:
    count, width = centred.shape
    keys = np.empty(count * (count - 1) // 2, np.int64)
    bucket_bits = min(kernels.CODE_BITS, len(keys).bit_length() + _SPARE_BITS)
    generator = torch.Generator().manual_seed(seed)
    for _ in range(min(_MAX_ROUNDS, max(_MIN_ROUNDS, _KEYS_IN_ALL_ROUNDS // len(keys)))):
        if shortlist.bound <= 0:
            return
        directions = torch.randn(kernels.CODE_BITS, width, generator=generator, dtype=centred.dtype)
        kernels.hash_pair_sums((directions @ centred.T).numpy(), keys)
        keys.sort()
        sketch = centred @ torch.randn(width, kernels.SKETCH_WIDTH, generator=generator, dtype=centred.dtype)
        scan = partial(kernels.scan_buckets, squared.numpy(), sketch.numpy(), keys, bucket_bits)
        shortlist.collect(scan, len(keys))
