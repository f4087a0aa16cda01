import numpy as np
import pytest
import torch

from graphsym import InputError, TriangleBasis
from graphsym.models import PairEncoder
from graphsym.plots import plot_basis, plot_covariance, plot_response


def pictures(figure):
    return [axes.images[0].get_array() for axes in figure.axes if axes.images]


def test_the_basis_is_drawn_on_the_triangle_only():
    constant, linear = pictures(plot_basis(TriangleBasis(1)))
    steps = np.linspace(0, 1, len(linear))
    s = steps[:, None] + steps
    assert np.array_equal(constant.mask, s > 1.000001)
    assert np.abs(linear - (s - 2 / 3) * 18**0.5).max() < 1e-9  # s is Beta(2, 1)


def test_the_covariance_is_numpys_and_saves(tmp_path):
    features = torch.randn(50, 3) @ torch.randn(3, 3)
    figure = plot_covariance(features, ["a", "$_$", "c"])
    np.testing.assert_allclose(pictures(figure)[0], np.cov(features.numpy().T, bias=True))
    figure.savefig(tmp_path / "covariance.png", dpi=30)


def test_the_response_is_the_encoders_output():
    encoder, attr = PairEncoder(2, 3, num_scalars=2, edge_dim=1), torch.tensor([[0.7]])
    encoder.project.weight.data = torch.eye(2)
    [picture] = pictures(plot_response(encoder, 1, outputs=[2], limits=(-1, 3), edge_attr=attr))
    expected = encoder((torch.tensor([[0.0, -1.0]]), torch.tensor([[0.0, 1.0]])), None, attr)[0, 2]
    assert picture[0, len(picture) // 2] == pytest.approx(expected.item(), abs=1e-5)
    with pytest.raises(InputError, match="column"):
        plot_response(encoder, 2)
