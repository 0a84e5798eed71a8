"""A multiplier stored on a Parameter is dropped by deepcopy, and the copy raises."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

KIND = "clone"


class BuggyEqualised(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(3, 6))
        self.weight.multiplier = 6**-0.5  # BUG

    def forward(self, x):
        return F.linear(x, self.weight * self.weight.multiplier)  # BUG


class FixedEqualised(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(3, 6))
        self.multiplier = 6**-0.5

    def forward(self, x):
        return F.linear(x, self.weight * self.multiplier)


def buggy():
    return BuggyEqualised(), (torch.randn(4, 6),)


def fixed():
    return FixedEqualised(), (torch.randn(4, 6),)


def demonstrate(factory):
    model, args = factory()
    model.eval()
    torch.testing.assert_close(copy.deepcopy(model)(*args), model(*args))
