import copy

import pytest
import torch
from torch import nn

from graphsym.training.optimiser import AdamW, Soap


@pytest.mark.parametrize(
    ("build", "memory"),
    [
        (lambda model: AdamW([*model.parameters(), nn.Parameter(torch.ones(1))], 0.3, 0.5), 0.999),
        (lambda model: Soap(model, 0.3, 0.5), 0.99),  # it rotates no layer this small
    ],
)
def test_it_takes_the_steps_of_torchs_adamw(build, memory):
    ours = nn.Linear(3, 2)
    theirs, inputs, optimiser = copy.deepcopy(ours), torch.randn(5, 3), build(ours)
    groups = [{"params": theirs.weight, "weight_decay": 0.3}, {"params": theirs.bias, "weight_decay": 0}]
    oracle = torch.optim.AdamW(groups, 0.1, (0.9, memory))
    for _ in range(4):
        for model in (ours, theirs):
            model(inputs).square().sum().backward()
        optimiser.step(0.1)
        nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        oracle.step()
        oracle.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_soaps_step_under_a_steady_gradient_is_its_polar_factor():
    """In the singular vectors the gradient is diagonal, and Adam makes each entry 1."""
    layers = nn.ModuleList(nn.Linear(8, 8, bias=False) for _ in range(2)).double()
    left, right = torch.linalg.qr(torch.randn(2, 2, 8, 8, dtype=torch.float64)).Q
    gradients = left * 0.5 ** torch.arange(8) @ right.mT
    optimiser = Soap(layers, 0, None)
    for _ in range(1500):
        before = torch.stack([layer.weight.detach().clone() for layer in layers])
        for layer, gradient in zip(layers, gradients, strict=True):
            layer.weight.grad = gradient.clone()
        optimiser.step(1.0)
    steps = before - torch.stack([layer.weight.detach() for layer in layers])
    torch.testing.assert_close(steps, left @ right.mT, atol=0.02, rtol=0)


def test_soap_solves_a_badly_conditioned_problem_that_adamw_does_not():
    inputs = torch.randn(200, 16) * torch.logspace(0, -2, 16) @ torch.linalg.qr(torch.randn(16, 16)).Q
    targets, start, losses = inputs @ torch.randn(16, 8), nn.Linear(16, 8, bias=False), []
    for build in (lambda m: Soap(m, 0, None), lambda m: AdamW([m.weight], 0, None)):
        model = copy.deepcopy(start)
        optimiser = build(model)
        for step in range(200):
            loss = nn.functional.mse_loss(model(inputs), targets)
            loss.backward()
            optimiser.step(0.1 * (1 - step / 200))
        losses.append(loss.item())
    assert losses[0] < losses[1] / 10


def test_a_soap_step_reads_no_value_back_from_the_device():
    model = nn.Linear(8, 8, device="meta")
    optimiser = Soap(model, 0.1, 1.0)
    model(torch.empty(2, 8, device="meta")).sum().backward()
    optimiser.adam.step = lambda rate: None  # torch's fused step refuses the meta device
    optimiser.step(0.1)
    assert model.weight.grad is None
