"""Comparisons now return bool tensors, and 1 - mask is not defined for them."""

import torch
from torch import nn

KIND = "api"


class GapImputer(nn.Module):
    def __init__(self):
        super().__init__()
        self.fill = nn.Linear(5, 5)
        self.head = nn.Linear(5, 2)


class BuggyGapImputer(GapImputer):
    def forward(self, x):
        observed = x > 0
        missing = 1 - observed  # BUG
        return self.head(x * observed + self.fill(x * observed) * missing)


class FixedGapImputer(GapImputer):
    def forward(self, x):
        observed = x > 0
        missing = ~observed
        return self.head(x * observed + self.fill(x * observed) * missing)


def buggy():
    return BuggyGapImputer(), (torch.randn(4, 5),)


def fixed():
    return FixedGapImputer(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    model(*args).sum().backward()
