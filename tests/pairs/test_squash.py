import numpy as np
import pytest
import torch
from scipy.stats import rankdata

from graphsym import PairFeatures
from graphsym.pairs.squash import fit_squash, squash


def quantile_map(pilot):
    table = fit_squash("quantile", pilot.double().numpy()[None])
    return lambda values: squash("quantile", table, values[:, None])[0]


@pytest.mark.parametrize(
    "draw", [lambda size: torch.randn(size).exp(), lambda size: torch.arange(size) % 4 * 10]
)
@pytest.mark.parametrize("size", [50_000, 1 << 19])
def test_levels_are_mid_ranks(draw, size):
    pilot = draw(size)
    assert np.abs(quantile_map(pilot)(pilot).numpy() - (rankdata(pilot) - 0.5) / len(pilot)).max() < 0.012


def test_one_odd_value_in_a_large_pilot_is_resolved():
    pilot = torch.zeros(1_000_000).index_fill(0, torch.tensor(12_345), 0.01)
    assert quantile_map(pilot)(torch.tensor([0, 0.01])).diff() > 0.4


def test_the_map_ignores_the_order_of_pairs_and_of_their_ends():
    a, b = torch.randn(2, 300_000)
    order = torch.randperm(len(a))
    assert torch.equal(*(PairFeatures().fit(*pilot).squash_table for pilot in ((a, b), (b[order], a[order]))))


def test_a_deviation_too_small_to_divide_by_counts_as_none():
    a, b = 1e-310 * torch.rand(2, 100, dtype=torch.float64)
    pairs = PairFeatures(squash="sigmoid").fit(a, b)
    torch.testing.assert_close(pairs(a, b), torch.func.vjp(pairs, a, b)[0])


def test_elements_beyond_the_pilot_stay_distinct():
    hydrogen_to_fluorine = torch.tensor([2.2] * 500 + [2.55] * 350 + [3.04] * 60 + [3.44] * 80 + [3.98])
    sodium_to_unheard_of = torch.tensor([0.93, 1.9, 2.04, 2.2, 3.98, 4.2, 5.0, 50.0])
    assert quantile_map(hydrogen_to_fluorine)(sodium_to_unheard_of).diff().min() > 1e-4


@pytest.mark.parametrize("squash_name", ["quantile", "sigmoid"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("levels", [[-0.4, -0.063, -0.058, 0.0, 0.25], [0.3]])
def test_rounding_in_tied_values_is_not_amplified(squash_name, dtype, levels):
    exact = torch.tensor(levels, dtype=dtype)[torch.randint(len(levels), (2, 20_000))]

    def rounded():
        return exact + 0.1 * torch.finfo(dtype).eps * torch.randint(-2, 3, exact.shape)

    pairs = PairFeatures(6, squash=squash_name).fit(*rounded())
    assert (pairs(*rounded()) - pairs(*exact)).abs().max() < 1e-4


def test_a_common_value_among_continuous_ones_survives_rounding():
    pilot = torch.where(torch.rand(50_000) < 0.4, 0.05, 0.1 * torch.randn(50_000))
    common = torch.tensor([0.05])
    neighbours = torch.cat([common.nextafter(-common), common, common.nextafter(2 * common)])
    assert len(quantile_map(pilot)(neighbours).unique()) == 1


@pytest.mark.parametrize(("scale", "code"), [(1, -999_999), (0.05, -9999), (100, 1e9), (1e-8, -1)])
def test_a_missing_value_code_leaves_the_other_values_resolved(scale, code):
    pilot = torch.where(torch.rand(50_000) < 0.1, code, scale * torch.rand(50_000))
    levels = quantile_map(pilot)(scale * torch.tensor([0.1, 0.5, 0.9]))
    assert levels.diff().tolist() == pytest.approx([0.36, 0.36], abs=0.02)


def test_rare_values_and_values_below_a_heavy_tailed_pilot_stay_apart():
    heavy = (3 * torch.randn(200_000)).exp()
    zero, small = quantile_map(heavy * (torch.rand(200_000) < 0.005))(torch.tensor([0, 0.1]))
    assert small - zero > 0.4
    assert quantile_map(heavy)(torch.tensor([-100.0, -10, -1, 0])).diff().min() > 1e-4


def test_last_bits_of_real_charges_do_not_matter(esol):
    values = esol.atom_scalars
    pairs = PairFeatures(8).fit(values, values.roll(1, 0))
    nudged = values.nextafter(torch.randn_like(values))
    assert (pairs(nudged, nudged.roll(1, 0)) - pairs(values, values.roll(1, 0))).abs().max() < 1e-3
