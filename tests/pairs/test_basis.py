import mpmath
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.special import roots_jacobi

from graphsym import InputError, TriangleBasis

CORNERS = [
    (0, 0),
    (1, 0),
    (0, 1),
    (0.5, 0.5),
    (2**-20, 2**-21),
    (0.25, 0.25),
    (0.75, 0),
    (1 - 2**-20, 2**-20),
]
# Among them, Jacobi parameters that sum to 0 and to -1, for t and for s.
PARAMETERS = [
    (0, 0, -0.5),
    (0.5, 1.5, -0.5),
    (-0.5, 0, -0.5),
    (-0.75, -0.5, -0.5),
    (-0.9, -0.9, -0.55),
    (3, 2, 4),
]


def monomial_cholesky_oracle(degree, alpha, gamma, kappa, points):
    with mpmath.workdps(120):
        alpha, gamma, kappa = map(mpmath.mpf, (alpha, gamma, kappa))
        a, rising = 2 * alpha + 2 * kappa + 3, mpmath.rf
        s_moments = [rising(a, i) / rising(a + gamma + 1, i) for i in range(2 * degree + 1)]
        t_moments = [rising(alpha + 1, k) / rising(alpha + kappa + 2, k) / 4**k for k in range(degree + 1)]
        orders = sorted(
            (n + 2 * k, k) for n in range(degree + 1) for k in range(degree + 1) if n + 2 * k <= degree
        )
        gram = mpmath.matrix([[s_moments[i + j] * t_moments[k + m] for j, m in orders] for i, k in orders])
        factor = mpmath.cholesky(gram).tolist()
        rows = []
        for x, y in points:
            s, q = mpmath.mpf(x) + y, mpmath.mpf(x) * y
            row = []
            for (total, k), line in zip(orders, factor, strict=True):
                row.append(
                    (s ** (total - 2 * k) * q**k - mpmath.fdot(zip(line, row, strict=False))) / line[len(row)]
                )
            rows.append([float(value) for value in row])
    return torch.tensor(rows, dtype=torch.float64)


@pytest.mark.parametrize(
    ("degree", "parameters"), [(12, p) for p in PARAMETERS] + [(1, PARAMETERS[0]), (16, PARAMETERS[0])]
)
def test_matches_high_precision_cholesky(degree, parameters):
    inside = torch.rand(20, 2)
    points = torch.cat([torch.tensor(CORNERS), torch.where(inside.sum(1, True) > 1, 1 - inside, inside)])
    expected = monomial_cholesky_oracle(degree, *parameters, points.tolist())
    for dtype, tolerance in ((torch.float64, 1e-10), (torch.float32, 1e-4)):
        actual = TriangleBasis(degree, *parameters)(*points.to(dtype).T)
        assert actual.dtype == dtype
        assert ((actual - expected).abs() / expected.abs().clamp(min=1)).max() < tolerance


@given(st.integers(1, 16), *[st.floats(-0.95, 4)] * 3)
def test_orthonormal_under_gauss_jacobi_quadrature(degree, alpha, gamma, kappa):
    assume(alpha + kappa > -1.45)
    s, s_weights = map(torch.tensor, roots_jacobi(20, gamma, 2 * alpha + 2 * kappa + 2))
    t, t_weights = map(torch.tensor, roots_jacobi(20, kappa, alpha))
    s, gap = (s[:, None] + 1) / 2, ((1 - t) / 2).sqrt()
    p = TriangleBasis(degree, alpha, gamma, kappa)(s * (1 + gap) / 2, s * (1 - gap) / 2).flatten(0, 1)
    weights = torch.outer(s_weights, t_weights).flatten()
    gram = p.T @ (p * weights[:, None]) / weights.sum()
    torch.testing.assert_close(gram, torch.eye(len(gram)).double(), atol=1e-8, rtol=0)


def test_samples_have_the_moments_of_the_weight_on_a_grid():
    x, y = TriangleBasis(2, alpha=1, gamma=2, kappa=0.5).sample(200_000, seed=1)
    u, v = torch.cartesian_prod(*[(torch.arange(400.0) + 0.5) / 400] * 2).T
    weight = u * v * (1 - u - v).clamp(min=0) ** 2 * (u - v) ** 2
    for i, j in ((1, 0), (0, 1), (1, 1), (3, 0)):
        expected = (u**i * v**j * weight).sum() / weight.sum()
        assert (x**i * y**j).mean().item() == pytest.approx(expected.item(), rel=0.01)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"degree": 0}, "degree"),
        ({"degree": 17}, "degree"),
        ({"degree": 2.5}, "degree"),
        ({"alpha": -1}, "alpha"),
        ({"gamma": float("nan")}, "gamma"),
        ({"kappa": float("inf")}, "kappa"),
        ({"alpha": -0.75, "kappa": -0.75}, r"alpha \+ kappa"),
    ],
)
def test_inadmissible_parameters_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        TriangleBasis(**options)


def test_nan_is_refused():
    with pytest.raises(InputError, match="finite"):
        TriangleBasis()(torch.tensor([torch.nan]), torch.zeros(1))
