"""forward wraps the clipped weight in a new Parameter, leaving the optimiser with the old one."""

import torch
from torch import nn

KIND = "registration"


class NonNegativeMixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.mixing = nn.Parameter(torch.rand(5, 4) + 0.1)
        self.head = nn.Linear(4, 2)


class BuggyNonNegativeMixer(NonNegativeMixer):
    def forward(self, x):
        self.mixing = nn.Parameter(self.mixing.clamp(min=0))  # BUG
        return self.head(x @ self.mixing)  # BUG


class FixedNonNegativeMixer(NonNegativeMixer):
    def forward(self, x):
        return self.head(x @ self.mixing.clamp(min=0))


def buggy():
    return BuggyNonNegativeMixer(), (torch.randn(4, 5),)


def fixed():
    return FixedNonNegativeMixer(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    before = dict(model.named_parameters())
    model(*args)
    for name, p in model.named_parameters():
        assert p is before[name], name
