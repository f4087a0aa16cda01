import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from graphsym import InputError, NotFittedError, PairFeatures, TriangleBasis

DISTRIBUTIONS = {
    "normal": lambda random, size: random.normal(size=size),
    "lognormal": lambda random, size: random.lognormal(0, 8, size),
    "cauchy": lambda random, size: random.standard_cauchy(size),
    "crowded at zero": lambda random, size: random.gamma(0.15, size=size),
    "crowded at one": lambda random, size: random.beta(5, 0.3, size),
    "far from zero": lambda random, size: 300 + 0.1 * random.exponential(size=size),
    "skewed and offset": lambda random, size: 100 + random.lognormal(0, 3, size),
    "crowded and offset": lambda random, size: 1 + random.gamma(0.3, size=size),
    "two modes": lambda random, size: random.normal(size=size) + 1000 * (random.random(size) < 0.2),
}


@pytest.fixture
def fitted():
    return PairFeatures().fit(torch.randn(2000, 3), torch.randn(2000, 3))


@given(
    degree=st.integers(1, 16),
    squash=st.sampled_from(["quantile", "sigmoid", "none"]),
    measure=st.sampled_from(["data", "weighted", "triangle"]),
    dtype=st.sampled_from([torch.float32, torch.float64]),
    rows=st.integers(1, 300),
    columns=st.integers(1, 3),
)
def test_kernel_and_torch_agree_and_swap_to_the_bit(degree, squash, measure, dtype, rows, columns):
    torch.manual_seed(rows)
    a, b, *pilot = torch.rand(4, rows, columns, dtype=dtype) / 2
    pairs = PairFeatures(degree, measure, squash).fit(*pilot)
    fused = pairs(a, b)
    assert torch.equal(fused, pairs(b, a))
    assert torch.equal(fused.flip(0), pairs(b.flip(0), a.flip(0)))
    plain, pull_back = torch.func.vjp(pairs, a, b)  # torch.func takes the plain path
    assert torch.equal(plain, torch.func.vjp(pairs, b, a)[0])
    upstream = torch.randn_like(plain)
    gradients = torch.autograd.grad(pairs(a.requires_grad_(), b.requires_grad_()), (a, b), upstream)
    tolerance = 2e-4 if dtype == torch.float32 else 1e-11
    for actual, expected in zip((fused, *gradients), (plain, *pull_back(upstream)), strict=True):
        assert (actual - expected).abs().max() <= tolerance * expected.abs().max().clamp(min=1)


@pytest.fixture(params=["fused", "plain"])
def _either_path(request, monkeypatch):
    if request.param == "plain":
        monkeypatch.setattr("graphsym.pairs.features.suits_kernel", lambda *tensors: False)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@settings(max_examples=2)
@given(seed=st.integers(0, 1000), dtype=st.sampled_from([torch.float32, torch.float64]))
def test_held_out_covariance_is_the_identity(name, seed, dtype):
    a, b, c, d = torch.tensor(DISTRIBUTIONS[name](np.random.default_rng(seed), (4, 400_000)), dtype=dtype)
    for degree in (4, 6, 8):
        covariance = PairFeatures(degree).fit(a, b)(c, d).T.cov()
        assert (covariance - torch.eye(len(covariance))).abs().max() < 0.05


@pytest.mark.parametrize("measure", ["data", "weighted"])
def test_without_shrinkage_it_is_whitened_monomials(measure):
    a, b = torch.randn(2, 5000, dtype=torch.float64) * 3 + 1
    pairs = PairFeatures(
        4, measure, "sigmoid", alpha=0.5, gamma=1, kappa=0.25, shrinkage=0, include_constant=True
    )
    both = torch.stack([a, b])
    u, v = torch.sigmoid((both - both.mean()) / both.std(correction=0))
    x, y = u * (1 - v / 2), v * (1 - u / 2)
    monomials = torch.stack(
        [(x + y) ** (t - 2 * k) * (x * y) ** k for t in range(5) for k in range(t // 2 + 1)]
    )
    weight = (
        (x * y) ** 0.5 * (1 - x - y) * (x - y).abs() ** 1.5 if measure == "weighted" else torch.ones_like(x)
    )
    factor = torch.linalg.cholesky(monomials * weight @ monomials.T / weight.sum())
    torch.testing.assert_close(
        pairs.fit(a, b)(a, b), torch.linalg.solve(factor, monomials).T, atol=1e-5, rtol=1e-5
    )


def test_triangle_measure_is_the_basis():
    x, y = TriangleBasis().sample(50)
    torch.testing.assert_close(
        PairFeatures(5, "triangle", "none").fit(x, y)(x, y), TriangleBasis(5)(x, y)[:, 1:]
    )


def test_columns_are_independent_and_named(fitted):
    a, b = torch.randn(2, 500, 2).exp()
    pairs = PairFeatures(2).fit(a, b)
    alone = PairFeatures(2).fit(a[:, 1], b[:, 1])
    torch.testing.assert_close(pairs(a, b)[:, 3:], alone(a[:, 1], b[:, 1]))
    assert pairs.channel_names(["q", "r"]) == ["q:p1_0", "q:p2_0", "q:p0_1", "r:p1_0", "r:p2_0", "r:p0_1"]
    assert fitted.out_channels == 24


@pytest.mark.parametrize("index_type", [torch.int64, torch.int32])
@pytest.mark.parametrize("edges", [0, 7, 60_000])
def test_edges_equal_gathered_pairs(fitted, edges, index_type, monkeypatch):
    values, edge_index = torch.randn(3, 20_000).T, torch.randint(20_000, (edges, 2), dtype=index_type).T
    expected = fitted(values[edge_index[0]], values[edge_index[1]])
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert expected.shape == (edges, 24)
    assert torch.equal(fitted.edges(values, edge_index), expected)
    plain, pull_back = torch.func.vjp(lambda values: fitted.edges(values, edge_index), values)
    torch.testing.assert_close(plain, expected, atol=1e-4, rtol=1e-4)
    fitted.edges(values.requires_grad_(), edge_index).backward(expected)
    assert (values.grad - pull_back(expected)[0]).norm() <= 1e-4 * values.grad.norm()


@pytest.mark.parametrize("squash", ["quantile", "sigmoid"])
def test_first_and_second_derivatives(squash):
    pairs = PairFeatures(3, squash=squash).fit(*torch.randn(2, 30, 2))
    inputs = tuple(side.requires_grad_() for side in 2 * torch.randn(2, 4, 2, dtype=torch.float64))
    assert torch.autograd.gradcheck(pairs, inputs, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(pairs, inputs, fast_mode=True)
    edge_index = torch.tensor([[0, 1, 2, 2], [1, 3, 2, 0]])
    assert torch.autograd.gradgradcheck(
        lambda values: pairs.edges(values, edge_index), inputs[:1], fast_mode=True
    )


@pytest.mark.usefixtures("_either_path")
def test_autocast_does_not_lower_the_precision(fitted):
    a, b = torch.randn(2, 50, 3, requires_grad=True)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        under_autocast = fitted(a, b)
    assert torch.equal(under_autocast, fitted(a, b))


def loaded_into_new(pairs):
    new = PairFeatures()
    new.load_state_dict(pairs.state_dict())
    return new


@pytest.mark.parametrize(
    "journey",
    [
        loaded_into_new,
        copy.deepcopy,
        lambda pairs: pickle.loads(pickle.dumps(pairs)),
        lambda pairs: pairs.half().float(),
        lambda pairs: torch.nn.Sequential(pairs).to("cpu", torch.bfloat16)[0],
        lambda pairs: loaded_into_new(pairs.half()),
    ],
)
def test_the_fit_survives(fitted, journey):
    a, b = torch.randn(2, 50, 3)
    expected = fitted(a, b)
    assert torch.equal(journey(fitted)(a, b), expected)


def test_a_fit_does_not_load_under_other_settings_or_damaged(fitted):
    with pytest.raises(InputError, match="kappa and squash"):
        PairFeatures(kappa=1, squash="sigmoid").load_state_dict(fitted.state_dict())
    with pytest.raises(InputError, match="damaged"):
        PairFeatures().load_state_dict(fitted.state_dict() | {"squash_table": fitted.squash_table[:1]})


@pytest.mark.cuda
def test_cuda_equals_cpu(fitted):
    values, edge_index = torch.randn(50, 3), torch.randint(50, (2, 200))
    expected = fitted.edges(values, edge_index)
    actual = fitted.cuda().edges(values.cuda(), edge_index.cuda())
    torch.testing.assert_close(actual.cpu(), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("squash", ["quantile", "sigmoid"])
@pytest.mark.parametrize("dtype", [torch.int64, torch.bool, torch.float16, torch.bfloat16])
@pytest.mark.usefixtures("_either_path")
def test_discrete_constant_and_far_values_are_ordinary(squash, dtype):
    pilot = torch.stack([torch.randint(3, (2, 300)), torch.ones(2, 300)], dim=2).to(dtype)
    pairs = PairFeatures(6, squash=squash).fit(*pilot)
    assert pairs(*pilot).dtype == (dtype if dtype.is_floating_point else torch.float32)
    far = torch.tensor([-1e300, -7, 0.5, 1e30, 1.7e308], dtype=torch.float64)[:, None].expand(5, 2)
    bound = (
        TriangleBasis(6)(torch.tensor([0.0, 1.0, 0.5]), torch.tensor([0.0, 0.0, 0.5])).norm(dim=1).max() / 0.1
    )
    assert pairs(far, far.flip(0)).abs().max() <= bound


def test_report_describes_the_features():
    a, b = torch.stack([torch.randn(2, 20_000), torch.randint(2, (2, 20_000))], dim=2).double()
    pairs = PairFeatures().fit(a, b)
    assert pairs.report().effective_rank.tolist() == [9, 3]
    assert "effective rank 3 of 9" in str(pairs.report())
    torch.testing.assert_close(
        pairs.report().condition_number, torch.linalg.cond(pairs.cholesky @ pairs.cholesky.mT)
    )
    shifted = pairs(a + 1, b)[:, :8].T.cov(correction=0)
    torch.testing.assert_close(pairs.report(a + 1, b).covariance[0], shifted)


@pytest.mark.usefixtures("_either_path")
def test_bad_input_names_its_cause(fitted):
    values = torch.randn(4, 3)
    for bad in (4, -1, 2**40):
        with pytest.raises(InputError, match="out of range"):
            fitted.edges(values, torch.tensor([[0, 1], [2, bad]]))
    for bad in (torch.nan, torch.inf):
        with pytest.raises(InputError, match="finite"):
            fitted(values, values * bad)
    with pytest.raises(InputError, match=r"3 scalar column.*has 2"):
        fitted(values[:, :2], values[:, :2])
    with pytest.raises(InputError, match="same shape"):
        fitted(values, values[:2])
    with pytest.raises(InputError, match=r"\[2, edges\]"):
        fitted.edges(values, torch.zeros(3, 2).long())
    with pytest.raises(InputError, match="int64"):
        fitted.edges(values, torch.zeros(2, 2))
    with pytest.raises(InputError, match="triangle"):
        PairFeatures(squash="none").assume_standard(3)(values, values)
    with pytest.raises(NotFittedError, match="fit"):
        PairFeatures()(values, values)


def test_a_failed_fit_names_its_cause_and_keeps_the_old_one(fitted):
    before = repr(fitted)
    with pytest.raises(InputError, match="empty"):
        fitted.fit(torch.empty(0, 3), torch.empty(0, 3))
    with pytest.raises(InputError, match="finite"):
        fitted.fit(torch.tensor([1, torch.nan]), torch.ones(2))
    with pytest.raises(InputError, match="iterable of"):
        fitted.fit(torch.ones(5, 2))
    assert repr(fitted) == before
    with pytest.raises(InputError, match="rank 6 for 9 channels"):
        PairFeatures(shrinkage=0).fit(*torch.randint(3, (2, 500)))


def test_importing_loads_nothing_heavy():
    code = "import sys, graphsym; graphsym.PairFeatures(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numba", "rdkit", "ogb", "dgl", "torch_geometric"} & set(loaded.split())


def test_lists_arrays_and_vmap_give_what_tensors_give():
    times = 1.7e9 + 1000 * torch.rand(2, 100, dtype=torch.float64)
    pairs = PairFeatures().fit(*times)
    expected = pairs(*times)
    assert torch.equal(pairs(*times.tolist()), expected)
    assert torch.equal(pairs(*times.numpy()[:, ::-1]), expected.flip(0))
    assert torch.equal(pairs.edges(list(times), torch.arange(100).expand(2, -1)), expected)
    torch.testing.assert_close(torch.func.vmap(pairs)(*times.view(2, 4, 25)).flatten(0, 1), expected)
