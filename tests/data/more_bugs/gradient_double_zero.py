"""Both the gate and its branch start at zero, so neither ever gets a gradient."""

import copy

import torch
from torch import nn

KIND = "gradient"


class BuggyGatedResidual(nn.Module):
    def __init__(self):
        super().__init__()
        self.main, self.branch = nn.Linear(5, 3), nn.Linear(5, 3, bias=False)
        self.gate = nn.Parameter(torch.zeros(3))
        nn.init.zeros_(self.branch.weight)  # BUG

    def forward(self, x):
        return self.main(x) + self.gate * self.branch(x)


class FixedGatedResidual(nn.Module):
    def __init__(self):
        super().__init__()
        self.main, self.branch = nn.Linear(5, 3), nn.Linear(5, 3, bias=False)
        self.gate = nn.Parameter(torch.zeros(3))

    def forward(self, x):
        return self.main(x) + self.gate * self.branch(x)


def buggy():
    return BuggyGatedResidual(), (torch.randn(4, 5),)


def fixed():
    return FixedGatedResidual(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    before = copy.deepcopy(model.state_dict())
    optimiser = torch.optim.SGD(model.parameters(), lr=0.05)
    for _ in range(3):
        optimiser.zero_grad()
        (model(*args) - 1).square().mean().backward()
        optimiser.step()
    for name, p in model.named_parameters():
        assert not torch.equal(p, before[name]), name
