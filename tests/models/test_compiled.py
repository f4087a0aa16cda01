"""`torch.compile(fullgraph=True, dynamic=True)`: one graph for all sizes, equal to eager execution."""

import pytest
import torch

from graphsym import PairFeatures
from graphsym.models import PairAttentionBias, PairAttentionConv, PairConv


class Everything(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = PairConv(3, 4, pairs=PairFeatures(2).fit(*torch.randn(2, 99)))
        self.attention = PairAttentionConv(4, 4, edge_dim=3, heads=2)
        self.bias = PairAttentionBias(4, 2, num_scalars=2, degree=2)

    def forward(self, x, edge_index, edge_attr, mask):
        h = self.attention(self.conv(x, edge_index, node_values=x[:, 0]), edge_index, edge_attr=edge_attr)
        return self.bias(torch.stack([h, -h]), mask).softmax(3)


def inputs(nodes, edges):
    x, mask = torch.randn(nodes, 3), torch.rand(2, nodes) < 0.8
    return x, torch.randint(nodes, (2, edges)), torch.randn(edges, 3), mask


def outputs_and_gradients(model, parameters, arguments):
    out = model(*arguments)
    return out, torch.autograd.grad(out.square().sum(), parameters)


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def test_the_layers_compile_once_for_all_sizes_and_see_a_refit():
    model = Everything()
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    for step, size in enumerate([(7, 19), (10, 31), (13, 9)]):
        arguments, parameters = inputs(*size), list(model.parameters())
        with torch._dynamo.config.patch(error_on_recompile=step > 0):
            actual = outputs_and_gradients(compiled, parameters, arguments)
        expected = outputs_and_gradients(model, parameters, arguments)
        torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
        model.bias.encoder.refit(tuple(torch.randn(2, 99, 4)))
