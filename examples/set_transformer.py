"""A set transformer whose attention has a learned bias for each pair, on padded sets of numbers.

Each element must give the mean of the elements near it, which a dot product alone finds hard to select.
"""

import torch
from torch import nn
from torch.nn.functional import scaled_dot_product_attention

from graphsym.models import PairAttentionBias


def random_sets(size, n=10):
    """Elements are (position, value); the target is the mean value within 0.5 of each position."""
    x = torch.randn(size, n, 2)
    mask = torch.arange(n) < torch.randint(5, n + 1, (size, 1))
    near = ((x[:, :, None, 0] - x[:, None, :, 0]).abs() < 0.5) & mask[:, None]
    return x, mask, (near * x[:, None, :, 1]).sum(2) / near.sum(2).clamp(min=1)


class SetTransformer(nn.Module):
    def __init__(self, with_bias, width=16, heads=2):
        super().__init__()
        self.heads = heads
        self.embed, self.qkv = nn.Linear(2, width), nn.Linear(width, 3 * width)
        self.bias = PairAttentionBias(2, heads, num_scalars=2, hidden_channels=16) if with_bias else None
        self.head = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, x, mask):
        h = self.embed(x)
        q, k, v = self.qkv(h).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        # The bias holds the padding mask too.
        attn_mask = mask[:, None, None] if self.bias is None else self.bias(x, mask)
        attended = scaled_dot_product_attention(q, k, v, attn_mask)
        return self.head(h + attended.transpose(1, 2).flatten(2)).squeeze(2)


def loss(model, x, mask, target):
    return nn.functional.mse_loss(model(x, mask)[mask], target[mask])


def held_out_error(with_bias):
    torch.manual_seed(0)
    test, model = random_sets(300), SetTransformer(with_bias)
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(120):
        optimiser.zero_grad()
        loss(model, *random_sets(32)).backward()
        optimiser.step()
    return loss(model, *test).sqrt().item()


plain, biased = held_out_error(with_bias=False), held_out_error(with_bias=True)
print(f"held-out RMSE: {plain:.3f} without the pair bias, {biased:.3f} with it")
assert biased < 0.7 * plain
