import subprocess
import sys

import pytest
import torch
from torch import nn

from graphsym import InputError
from graphsym.models import TransformerLM


def small(spherical=True):
    torch.manual_seed(0)
    return TransformerLM(30, width=16, heads=2, context=8, spherical=spherical)


def test_a_block_is_torchs_causal_pre_norm_layer():
    block = small().blocks[0]
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True, norm_first=True, bias=False)
    layer.self_attn.in_proj_weight, layer.self_attn.out_proj.weight = (
        block.project[1].weight,
        block.merge.weight,
    )
    layer.linear1.weight, layer.linear2.weight = block.feed_forward[1].weight, block.feed_forward[3].weight
    x = torch.randn(3, 8, 16)
    torch.testing.assert_close(block(x), layer(x, nn.Transformer.generate_square_subsequent_mask(8)))


def test_later_words_do_not_change_earlier_predictions():
    model, tokens = small(), torch.randint(30, (2, 8))
    assert model(tokens).shape == (2, 8, 30)
    torch.testing.assert_close(model(tokens)[:, :5], model(tokens[:, :5]))


def test_the_two_kinds_start_alike_and_only_the_sphere_ignores_row_length():
    sphere, free, tokens = small(), small(spherical=False), torch.randint(30, (2, 8))
    torch.testing.assert_close(sphere.state_dict(), free.state_dict())
    before = sphere(tokens), free(tokens)
    for model in (sphere, free):
        model.embedding.weight.data *= 1 + torch.rand(30, 1)
    torch.testing.assert_close(sphere(tokens), before[0])
    assert not torch.allclose(free(tokens), before[1], atol=0.1)


def test_bad_input_is_named():
    with pytest.raises(InputError, match="multiple of the 4 heads"):
        TransformerLM(30, width=18)
    with pytest.raises(InputError, match="at most 8"):
        small()(torch.zeros(1, 9, dtype=torch.long))


def test_the_language_study_does_not_import_pyg():
    code = "import sys, graphsym.benchmarks.wikitext; sys.exit('torch_geometric' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
