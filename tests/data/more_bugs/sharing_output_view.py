"""An output is a view of a Parameter, so stored rollouts change at the next optimiser step."""

import torch
from torch import nn

KIND = "sharing"


class BuggyGaussianActor(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean = nn.Linear(5, 2)
        self.log_std = nn.Parameter(torch.zeros(2))

    def forward(self, obs):
        return self.mean(obs), self.log_std.expand(len(obs), -1)  # BUG


class FixedGaussianActor(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean = nn.Linear(5, 2)
        self.log_std = nn.Parameter(torch.zeros(2))

    def forward(self, obs):
        return self.mean(obs), self.log_std.repeat(len(obs), 1)


def buggy():
    return BuggyGaussianActor(), (torch.randn(4, 5),)


def fixed():
    return FixedGaussianActor(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    outputs = model(*args)
    before = [t.detach().clone() for t in outputs]
    sum(t.sum() for t in outputs).backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    torch.testing.assert_close(list(outputs), before)
