import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphsym import InputError, TriangleBasis
from graphsym.models import PairEncoder
from graphsym.testing import assert_whitened


def test_it_is_an_mlp_on_the_basis_of_the_projections():
    encoder = PairEncoder(5, 3, num_scalars=2, edge_dim=2).double()
    x, edge_index, attr = torch.randn(7, 5).double(), torch.randint(7, (2, 20)), torch.randn(20, 2).double()
    u, v = encoder.project(x)[edge_index].sigmoid()
    features = TriangleBasis(4)(u * (1 - v / 2), v * (1 - u / 2))[:, :, 1:].flatten(1)
    hidden = encoder.hidden(torch.cat([features, attr], 1))
    expected = encoder.output(hidden * hidden.sigmoid())
    for inputs in ((x, edge_index), ((x, x[:]), edge_index), (tuple(x[edge_index]), None)):
        torch.testing.assert_close(encoder(*inputs, attr), expected, atol=1e-12, rtol=0)


@given(st.integers(0, 40), st.integers(1, 3), st.sampled_from([1e-3, 1, 1e6]), st.booleans())
def test_a_swap_changes_no_bit(pairs, scalars, scale, gradients):
    encoder, x, edge_index = (
        PairEncoder(4, 2, scalars),
        scale * torch.randn(9, 4),
        torch.randint(9, (2, pairs)),
    )
    with torch.set_grad_enabled(gradients):
        assert torch.equal(encoder(x, edge_index), encoder(x, edge_index.flip(0)))


def test_forces_can_be_trained_on():
    encoder = PairEncoder(2, 1, num_scalars=2, degree=3, hidden_channels=4).double()
    x, edge_index = torch.randn(4, 2).double().requires_grad_(), torch.randint(4, (2, 6))
    assert torch.autograd.gradcheck(lambda x: encoder(x, edge_index), x)
    assert torch.autograd.gradgradcheck(lambda x: encoder(x, edge_index), x)


def test_a_refit_whitens_and_keeps_the_function():
    encoder = PairEncoder(6, 3, num_scalars=2, degree=3, edge_dim=1, shrinkage=1e-8).double()
    x, edge_index = 0.5 + torch.randn(300, 6).double(), torch.randint(300, (2, 2000))
    unseen = (3 * torch.randn(300, 6).double(), edge_index, torch.randn(2000))
    expected = encoder(*unseen)
    with pytest.raises(AssertionError):
        assert_whitened(encoder.features(x, edge_index), columns=2)
    for arguments in (
        (x, edge_index),
        ([(x, part) for part in edge_index.split(700, 1)],),
        (tuple(x[edge_index]),),
    ):
        encoder.refit(2 * x, edge_index).refit(*arguments)
        assert_whitened(encoder.features(x, edge_index), columns=2, atol=1e-3)
        torch.testing.assert_close(encoder(*unseen), expected, atol=1e-8, rtol=0)
    loaded = PairEncoder(6, 3, num_scalars=2, degree=3, edge_dim=1, shrinkage=1e-8).double()
    loaded.load_state_dict(encoder.state_dict())
    assert torch.equal(loaded(*unseen), encoder(*unseen))


def test_an_optimiser_carries_on_through_refits():
    encoder, x = PairEncoder(3, 1, num_scalars=2, hidden_channels=16), torch.randn(60, 3)
    edge_index, optimiser = torch.randint(60, (2, 300)), torch.optim.Adam(encoder.parameters(), 0.01)
    target, losses = (x[edge_index[0], :1] - x[edge_index[1], :1]).abs(), []
    for _ in range(5):
        for _ in range(30):
            optimiser.zero_grad()
            (encoder(x, edge_index) - target).square().mean().backward()
            optimiser.step()
        losses.append((encoder.refit(x, edge_index)(x, edge_index) - target).square().mean())
    assert losses[-1] < min(losses[0] / 3, 0.05 * target.var())


def test_autocast_stays_close_and_trains():
    encoder, x, edge_index = PairEncoder(8, 4), torch.randn(30, 8), torch.randint(30, (2, 200))
    with torch.autocast("cpu", dtype=torch.bfloat16):
        out = encoder(x, edge_index)
    expected = encoder(x, edge_index)
    gradients = [
        torch.autograd.grad(y.float().square().sum(), encoder.project.weight)[0] for y in (out, expected)
    ]
    assert (out - expected).norm() < 0.03 * expected.norm()
    assert (gradients[0] - gradients[1]).norm() < 0.05 * gradients[1].norm()


@pytest.mark.cuda
def test_cuda_equals_cpu_through_a_refit():
    encoder, x, edge_index = PairEncoder(8, 4), torch.randn(30, 8), torch.randint(30, (2, 200))
    expected, inputs = encoder(x, edge_index), (x.cuda(), edge_index.cuda())
    torch.testing.assert_close(encoder.cuda().refit(*inputs)(*inputs).cpu(), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ((torch.ones(3, 4),), "pass x with edge_index"),
        ((torch.ones(3, 5), torch.zeros(2, 1).long()), r"shape \[nodes, 4\]"),
        ((torch.ones(3, 4), torch.full((2, 1), 3)), "out of range"),
        ((torch.full((3, 4), torch.nan), torch.zeros(2, 1).long()), "finite"),
        (((torch.ones(3, 4), torch.ones(2, 4)),), "same shape"),
    ],
)
def test_bad_input_names_its_cause(inputs, cause):
    encoder = PairEncoder(4, 1)
    for use in (encoder, encoder.refit):
        with pytest.raises(InputError, match=cause):
            use(*inputs)


def test_it_needs_no_graph_library_and_a_broken_dgl_gives_one_message(tmp_path):
    (tmp_path / "dgl.py").write_text("raise FileNotFoundError('no graphbolt library')")
    program = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r})\n"
        "from graphsym.models import PairAttentionBias, PairEncoder\n"
        "print(PairEncoder.__name__, 'torch_geometric' in sys.modules)\n"
        "import graphsym.dgl"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "PairEncoder False\n"
    assert result.stderr.count("Traceback") == 1
    assert "no graphbolt library" in result.stderr
    assert "pip install dgl==1.1.3" in result.stderr
