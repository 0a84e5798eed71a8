"""Branch scales are keyed by id(), so a deep copy silently falls back to the default."""

import copy

import torch
from torch import nn

KIND = "clone"


class BuggyScaledResidual(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Linear(5, 5) for _ in range(3))
        self.scales = {id(block): 0.5**i for i, block in enumerate(self.blocks)}  # BUG

    def forward(self, x):
        for block in self.blocks:
            x = x + self.scales.get(id(block), 1.0) * block(x).tanh()  # BUG
        return x


class FixedScaledResidual(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Linear(5, 5) for _ in range(3))
        self.scales = {block: 0.5**i for i, block in enumerate(self.blocks)}

    def forward(self, x):
        for block in self.blocks:
            x = x + self.scales.get(block, 1.0) * block(x).tanh()
        return x


def buggy():
    return BuggyScaledResidual(), (torch.randn(4, 5),)


def fixed():
    return FixedScaledResidual(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    model.eval()
    torch.testing.assert_close(copy.deepcopy(model)(*args), model(*args))
