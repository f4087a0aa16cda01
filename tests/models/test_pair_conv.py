import pytest
import torch

from graphsym import InputError
from graphsym.models import PairConv


def test_it_equals_a_loop_over_edges():
    conv = PairConv(3, 5, pair_channels=4, edge_dim=2)
    x, edge_index, pair, attr = (
        torch.randn(6, 3),
        torch.randint(5, (2, 14)),
        torch.randn(14, 4),
        torch.randn(14, 2),
    )
    core = conv.core
    expected = core.root(x)
    for (source, target), inputs in zip(edge_index.T, torch.cat([pair, attr], 1), strict=True):
        hidden = core.gate_input(inputs)
        expected[target] += core.message(x[source]) * core.gate_output(hidden * hidden.sigmoid())
    torch.testing.assert_close(conv(x, edge_index, pair, attr), expected)
    torch.testing.assert_close(conv(x, edge_index[:, :0], pair[:0], attr[:0]), core.root(x))


@pytest.mark.parametrize(
    ("pair", "attr", "cause"),
    [
        (torch.ones(3, 4), None, "3 rows for 5 edges"),
        (torch.ones(5, 3), None, "4 columns"),
        (None, None, "needs edge_pair"),
        (torch.ones(5, 4), torch.ones(5), "edge_attr with 0 columns"),
    ],
)
def test_features_that_do_not_fit_are_refused(pair, attr, cause):
    with pytest.raises(InputError, match=cause):
        PairConv(2, 2, 4)(torch.ones(3, 2), torch.randint(3, (2, 5)), pair, attr)
