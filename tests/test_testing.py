import pytest
import torch

from graphsym import InputError, PairFeatures
from graphsym.models import PairEncoder
from graphsym.testing import assert_swap_invariant, assert_whitened


def test_symmetric_functions_pass():
    a, b = torch.randn(2, 30, 4)
    assert_swap_invariant(torch.mul, a, b)
    assert_swap_invariant(PairEncoder(4, 2), a, edge_index=torch.randint(30, (2, 9)))
    assert_swap_invariant(PairEncoder(4, 2), (a, b[:5]), edge_index=torch.randint(5, (2, 9)))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda a, b: a.sigmoid() * (1 - a.sigmoid()) * b.sigmoid(), "swapped"),
        (lambda a, b: a + 1.001 * b, "swapped"),
        (lambda a, b: torch.nn.functional.dropout(a * b), "dropout"),
        (lambda a, b: (a * b).log(), "NaN"),
    ],
)
def test_other_functions_fail_with_the_reason(function, cause):
    x, edge_index = torch.randn(30), torch.randint(30, (2, 40))
    with pytest.raises(AssertionError, match=cause):
        assert_swap_invariant(function, *x[edge_index])
    with pytest.raises(AssertionError, match=cause):
        assert_swap_invariant(lambda x, index: function(*x[index]), x, edge_index=edge_index)


def test_a_check_that_could_not_fail_is_refused():
    x = torch.randn(5)
    for arguments in ({"b": x}, {"edge_index": torch.arange(5).repeat(2, 1)}, {}):
        with pytest.raises(InputError, match=r"changes nothing|either"):
            assert_swap_invariant(torch.sub, x, **arguments)


def test_whiteness_is_judged_column_by_column():
    a, b = torch.randn(2, 5000, 1).expand(-1, -1, 2)
    features = PairFeatures().fit(a, b)(a, b)
    assert_whitened(features, columns=2)
    with pytest.raises(AssertionError, match=r"channels \d+ and \d+ have covariance"):
        assert_whitened(features)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x: x + 0.5, "channel 2 has mean"),
        (lambda x: x / 2, "channel 2 has variance 0.2"),
        (torch.log, "NaN"),
    ],
)
def test_the_channel_at_fault_is_named(change, cause):
    features = torch.randn(5000, 4)
    assert_whitened(features)
    features[:, 2] = change(features[:, 2])
    with pytest.raises(AssertionError, match=cause):
        assert_whitened(features)
