"""The optimiser raises because all rows of an expanded Parameter are one piece of memory."""

import torch
from torch import nn

KIND = "sharing"


class BuggySlotOffsets(nn.Module):
    def __init__(self):
        super().__init__()
        self.offsets = nn.Parameter(torch.linspace(-1, 1, 6).expand(4, 6))  # BUG
        self.head = nn.Linear(6, 2)

    def forward(self, x):
        return self.head((x + self.offsets).tanh())


class FixedSlotOffsets(nn.Module):
    def __init__(self):
        super().__init__()
        self.offsets = nn.Parameter(torch.linspace(-1, 1, 6).repeat(4, 1))
        self.head = nn.Linear(6, 2)

    def forward(self, x):
        return self.head((x + self.offsets).tanh())


def buggy():
    return BuggySlotOffsets(), (torch.randn(3, 4, 6),)


def fixed():
    return FixedSlotOffsets(), (torch.randn(3, 4, 6),)


def demonstrate(factory):
    model, args = factory()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(2):
        optimiser.zero_grad()
        model(*args).square().mean().backward()
        optimiser.step()
