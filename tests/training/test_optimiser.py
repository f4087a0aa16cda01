import copy

import torch

from graphsym.training.optimiser import AdamW


def test_it_takes_the_steps_of_torchs_own():
    ours = torch.nn.Linear(3, 2)
    theirs, inputs = copy.deepcopy(ours), torch.randn(5, 3)
    optimiser = AdamW([*ours.parameters(), torch.nn.Parameter(torch.ones(1))], weight_decay=0.3)
    oracle = torch.optim.AdamW(
        [{"params": theirs.weight}, {"params": theirs.bias, "weight_decay": 0}], 0.1, weight_decay=0.3
    )
    for _ in range(4):
        for model in (ours, theirs):
            model(inputs).square().sum().backward()
        optimiser.step(0.1)
        oracle.step()
        oracle.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
