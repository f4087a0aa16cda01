"""Whitened, swap-invariant features of two scalars."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any, Self, cast

import torch
from torch import Tensor

from graphsym.errors import InputError, NotFittedError, check_choice, check_integer
from graphsym.pairs.basis import TriangleBasis, output_dtype
from graphsym.pairs.distributed import estimate_together
from graphsym.pairs.fitted import FittedModule
from graphsym.pairs.pilot import as_columns, as_edge_index, as_pairs, draw_pilot
from graphsym.pairs.plain import Formula, plain_features
from graphsym.pairs.squash import SQUASHES, coordinates, fit_squash, squash, standard_table
from graphsym.pairs.whitening import MEASURES, WhiteningReport, describe, inverse_cholesky
from graphsym.tensors import suits_kernel

# Whitening magnifies rounding by up to 1 / sqrt(shrinkage).
_LEAST_SHRINKAGE_FOR_FLOAT32 = 1e-3


class PairFeatures(FittedModule):
    """`phi(a, b) = L^-1 p(x, y)`, equal to `phi(b, a)` to the bit.

    Both scalars are squashed and mapped to a point `(x, y)` of the triangle, `p` is the `TriangleBasis`,
    and `L L^T = (1 - shrinkage) E[p p^T] + shrinkage I` is fitted once on a pilot sample, then frozen.
    Each of the C scalar columns has its own squash and its own `L`.

    Args:
        degree, alpha, gamma, kappa: As in `TriangleBasis`, which then has d channels.
        measure: How pilot pairs count in `E`: equally ("data"), by the triangle's weight ("weighted"),
            or not at all, so that `L = I` ("triangle").
        squash: The pilot's distribution function ("quantile"), the sigmoid of the standardised value
            ("sigmoid"), or nothing, for pairs that already lie in the triangle ("none").
        shrinkage: From 0 to 1. It bounds the output by `|p| / sqrt(shrinkage)`.
        include_constant: Keep each column's constant channel.
        max_pilot: The most pairs that a fit keeps, drawn uniformly from those it is given.
        seed: Of that draw.

    Shapes:
        `a` and `b` are `[M]` or `[M, C]`; the output is `[M, C * (d - 1)]`, column by column.
    """

    settings: Tensor
    squash_table: Tensor
    gram: Tensor
    whitening: Tensor

    def __init__(
        self,
        degree: int = 4,
        measure: str = "data",
        squash: str = "quantile",
        *,
        alpha: float = 0.0,
        gamma: float = 0.0,
        kappa: float = -0.5,
        shrinkage: float = 0.01,
        include_constant: bool = False,
        max_pilot: int = 500_000,
        seed: int = 0,
    ) -> None:
        super().__init__()
        check_choice("measure", measure, MEASURES)
        check_choice("squash", squash, SQUASHES)
        check_integer("max_pilot", max_pilot, 1)
        check_integer("seed", seed, 0)
        if not 0 <= shrinkage <= 1:
            raise InputError(f"shrinkage must be from 0 to 1, not {shrinkage}")
        self.basis = TriangleBasis(degree, alpha, gamma, kappa)
        self.measure, self.squash, self.shrinkage = measure, squash, float(shrinkage)
        self.include_constant, self.max_pilot, self.seed = include_constant, max_pilot, seed
        self._first_channel = 0 if include_constant else 1
        choices = {"measure": MEASURES.index(measure), "squash": SQUASHES.index(squash)}
        self.register_settings(
            degree=degree, alpha=alpha, gamma=gamma, kappa=kappa, **choices, shrinkage=shrinkage
        )
        for name in ("squash_table", "gram", "whitening"):
            self.register_buffer(name, torch.empty(0, 0, 0, dtype=torch.float64))

    @property
    def is_fitted(self) -> bool:
        return self.whitening.shape[0] > 0

    @property
    def num_columns(self) -> int:
        self._check_fitted()
        return self.whitening.shape[0]

    @property
    def channels_per_column(self) -> int:
        return self.basis.num_channels - self._first_channel

    @property
    def out_channels(self) -> int:
        return self.num_columns * self.channels_per_column

    @property
    def cholesky(self) -> Tensor:
        """The factors `L`, as `[C, d, d]`."""
        return torch.linalg.solve_triangular(self.whitening, self._identity(self.num_columns), upper=False)

    def channel_names(self, column_names: Sequence[str] | None = None) -> list[str]:
        """`"<column>:p<n>_<k>"` for each output channel, whose leading term is `s^n q^k`."""
        names = [f"x{i}" for i in range(self.num_columns)] if column_names is None else column_names
        self._check_columns(len(names))
        return [f"{name}:{p}" for name in names for p in self.basis.channel_names[self._first_channel :]]

    def fit(
        self,
        a: Tensor | Iterable[tuple[Tensor, Tensor]],
        b: Tensor | None = None,
        *,
        group: "torch.distributed.ProcessGroup | None" = None,
        keep_squash: bool = False,
    ) -> Self:
        """Fit on the pairs `a`, `b`, or in one pass over an iterable of such pairs of tensors.

        With a `group`, each of its ranks passes its own shard and all get the same fit. `keep_squash`
        renews only `L`, so that the new features are an affine function of the old ones.
        """
        chunks: Any = a if b is None else [(a, b)]
        estimate = partial(self._estimate, keep_squash=keep_squash)
        if group is None:
            return self._freeze(*estimate(draw_pilot(chunks, self.max_pilot, self.seed)))
        options = self.settings.tolist(), keep_squash
        return self._freeze(*estimate_together(estimate, chunks, self.max_pilot, self.seed, options, group))

    def assume_standard(self, num_columns: int) -> Self:
        """Do without a pilot: take the scalars to have mean 0 and deviation 1, and set `L = I`."""
        check_integer("num_columns", num_columns, 1)
        if self.squash == "quantile":
            raise InputError('the quantile squash needs a pilot: call fit, or use squash="sigmoid"')
        return self._freeze(
            standard_table(num_columns), self._identity(num_columns), self._identity(num_columns)
        )

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return self._features(*as_pairs(a, b), None)

    def edges(self, node_values: Tensor | tuple[Tensor, Tensor], edge_index: Tensor) -> Tensor:
        """The features of every edge. A bipartite graph has `node_values = (sources, targets)`."""
        edge_index = as_edge_index(edge_index)
        if isinstance(node_values, tuple) or _is_list_of_tensors(node_values):
            return self._features(as_columns(node_values[0]), as_columns(node_values[1]), edge_index)
        values = as_columns(node_values)
        return self._features(values, values, edge_index)

    def report(self, a: Tensor | None = None, b: Tensor | None = None) -> WhiteningReport:
        """Condition number, effective rank and covariance: on the pairs `a`, `b`, or else on the pilot."""
        if a is None and b is None:
            self._check_fitted()
            return describe(self.whitening.cpu(), self.gram.cpu())
        if a is None or b is None:
            raise InputError("report takes both a and b, or neither")
        sample = draw_pilot([(a, b)], max(len(a), 1), self.seed)
        self._check_columns(sample.shape[2])
        return describe(self.whitening.cpu(), self._gram(sample[0], sample[1], self.squash_table.cpu()))

    def extra_repr(self) -> str:
        fitted = b"".join(
            buffer.numpy(force=True).tobytes() for buffer in (self.squash_table, self.whitening)
        )
        return (
            f"{self.basis.extra_repr()}, measure={self.measure!r}, squash={self.squash!r}, "
            f"shrinkage={self.shrinkage}, include_constant={self.include_constant}, "
            f"max_pilot={self.max_pilot}, seed={self.seed}, "
            f"fit={hashlib.sha256(fitted).hexdigest()[:16] if fitted else None}"
        )

    def _features(self, first: Tensor, second: Tensor, edge_index: Tensor | None) -> Tensor:
        # Read directly, because a module's attribute look-ups would be a tenth of a small call.
        fit: dict[str, Any] = self._buffers
        whitening, basis = fit["whitening"], self._modules["basis"]
        if not whitening.shape[0] == first.shape[1] == second.shape[1]:
            self._check_columns(first.shape[1])
            self._check_columns(second.shape[1])
        dtype = output_dtype(first, second)
        is_exact = self.shrinkage < _LEAST_SHRINKAGE_FOR_FLOAT32 and self.measure != "triangle"
        working = torch.float64 if is_exact or dtype == torch.float64 else torch.float32
        formula = Formula(
            self.squash,
            fit["squash_table"],
            cast(TriangleBasis, basis),
            whitening,
            self._first_channel,
            working,
        )
        evaluate = _fused_features() if suits_kernel(first, second, whitening) else plain_features
        out = evaluate(formula, first, second, edge_index)
        return out if dtype == working else out.to(dtype)

    def _estimate(self, pilot: Tensor, keep_squash: bool) -> tuple[Tensor, Tensor, Tensor]:
        if keep_squash:
            self._check_columns(pilot.shape[2])
            table = self.squash_table.cpu()
        else:
            table = fit_squash(self.squash, pilot.flatten(0, 1).T.numpy())
        gram = self._gram(pilot[0], pilot[1], table)
        is_white = self.measure == "triangle"
        return (
            table,
            gram,
            self._identity(len(gram)).cpu() if is_white else inverse_cholesky(gram, self.shrinkage),
        )

    def _gram(self, a: Tensor, b: Tensor, table: Tensor) -> Tensor:
        """`E[p p^T]` under the measure, in float64, for pairs on the CPU."""
        from graphsym.pairs.fused import fused_gram  # loads Numba

        identity = self._identity(a.shape[1]).cpu()
        weights = None
        if self.measure == "weighted":
            s, q = coordinates(self.squash, squash(self.squash, table, a), squash(self.squash, table, b))
            weights = self.basis.log_weight(s, q).softmax(1)
        gram = fused_gram(Formula(self.squash, table, self.basis, identity, 0, torch.float64), a, b, weights)
        return gram / len(a) if weights is None else gram

    def _identity(self, columns: int) -> Tensor:
        eye = torch.eye(self.basis.num_channels, dtype=torch.float64, device=self.settings.device)
        return eye.repeat(columns, 1, 1)

    def _freeze(self, table: Tensor, gram: Tensor, whitening: Tensor) -> Self:
        # The same tensor objects, since code compiled by torch 2.3 holds on to them; and ordinary ones,
        # since autograd refuses those made in inference mode.
        with torch.inference_mode(False):
            for buffer, fitted in (
                (self.squash_table, table),
                (self.gram, gram),
                (self.whitening, whitening),
            ):
                buffer.data = fitted.to(self.settings.device, copy=True)
        return self

    def _check_fitted(self) -> None:
        if not self.is_fitted:
            raise NotFittedError("pair features are not fitted yet: call fit on training data first")

    def _check_columns(self, columns: int) -> None:
        if columns != self.whitening.shape[0]:
            raise InputError(f"the fit has {self.num_columns} scalar column(s), but the input has {columns}")

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
        table, whitening = self.squash_table, self.whitening
        columns, d = len(whitening), self.basis.num_channels
        knots = 2 if self.squash == "quantile" else 1
        is_whole = (
            whitening.shape == (columns, d, d)
            and table.shape[:-1] == (columns, 2)
            and table.shape[-1] >= knots
        )
        if columns and not is_whole:  # the kernel trusts these shapes
            self.whitening = whitening.new_empty(0, 0, 0)
            raise InputError("the saved pair features are damaged: their tables have the wrong shapes")


@cache
def _fused_features() -> Callable[[Formula, Tensor, Tensor, Tensor | None], Tensor]:
    from graphsym.pairs.fused import fused_features  # loads Numba

    return fused_features


def _is_list_of_tensors(values: object) -> bool:
    return (
        isinstance(values, list) and len(values) == 2 and isinstance(values[0], Tensor) and values[0].ndim > 0
    )
