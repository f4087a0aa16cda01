import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from graphsym import InputError
from graphsym.models import PairAttentionBias


@pytest.mark.parametrize("n", [0, 1, 2, 5, 8])
def test_it_is_the_encoder_on_every_pair_from_half_of_them(n):
    bias, x, evaluated = PairAttentionBias(4, 3), torch.randn(2, n, 4), []
    a, b = (side.flatten(0, 2) for side in torch.broadcast_tensors(x[:, :, None], x[:, None]))
    expected = bias.encoder((a, b)).view(2, n, n, 3).permute(0, 3, 1, 2)
    bias.encoder.register_forward_hook(lambda _, inputs, out: evaluated.append(len(out)))
    out = bias(x)
    torch.testing.assert_close(out, expected)
    assert torch.equal(out, out.mT)
    assert sum(evaluated) <= n * (n + 2)


def attend(bias, x, mask=None):
    heads = x.nan_to_num().unflatten(2, (2, 2)).transpose(1, 2)
    return scaled_dot_product_attention(heads, heads, heads, bias(x, mask)).transpose(1, 2).flatten(2)


def test_padding_changes_nothing_and_makes_no_nan():
    bias, x = PairAttentionBias(4, 2), torch.randn(3, 6, 4)
    mask = torch.tensor([[1, 0, 1, 1, 0, 1], [1, 1, 1, 1, 1, 1], [0, 0, 0, 0, 0, 0]]).bool()
    padded = attend(bias, x.masked_fill(~mask[:, :, None], torch.nan), mask)
    alone = torch.cat([attend(bias, x[i, mask[i]][None])[0] for i in (0, 1)])
    assert padded.isfinite().all()
    torch.testing.assert_close(padded[mask], alone)
    gradients = [torch.autograd.grad(y.square().sum(), bias.parameters()) for y in (padded[mask], alone)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_autocast_attention_stays_close(device):
    bias, x, mask = PairAttentionBias(4, 2), torch.randn(3, 8, 4), torch.rand(3, 8) < 0.7
    expected = attend(bias, x, mask)
    with torch.autocast(device, dtype=torch.bfloat16):
        out = attend(bias.to(device), x.to(device), mask.to(device))
    torch.testing.assert_close(out.float().cpu(), expected, atol=0.05, rtol=0)


@pytest.mark.parametrize(
    ("x", "mask"),
    [
        (torch.ones(5, 4), None),
        (torch.ones(2, 5, 4), torch.ones(2, 5)),
        (torch.ones(2, 5, 4), torch.ones(5) > 0),
    ],
)
def test_bad_shapes_and_masks_are_refused(x, mask):
    with pytest.raises(InputError, match="shape"):
        PairAttentionBias(4, 2)(x, mask)
