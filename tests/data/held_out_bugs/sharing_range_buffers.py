"""The running minimum and maximum are one tensor under two names, until a cast separates them."""

import copy

import torch
from torch import nn

KIND = "sharing"


class RangeObserver(nn.Module):
    def forward(self, x):
        if self.training:
            self.low.copy_(torch.minimum(self.low, x.detach().amin(dim=0)))
            self.high.copy_(torch.maximum(self.high, x.detach().amax(dim=0)))
        return self.head((x - self.low) / (1 + self.high - self.low))


class BuggyRangeObserver(RangeObserver):
    def __init__(self):
        super().__init__()
        start = torch.zeros(5)
        self.register_buffer("low", start)
        self.register_buffer("high", start)  # BUG
        self.head = nn.Linear(5, 2)


class FixedRangeObserver(RangeObserver):
    def __init__(self):
        super().__init__()
        start = torch.zeros(5)
        self.register_buffer("low", start)
        self.register_buffer("high", start.clone())
        self.head = nn.Linear(5, 2)


def buggy():
    return BuggyRangeObserver(), (torch.randn(4, 5),)


def fixed():
    return FixedRangeObserver(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, (x,) = factory()
    wide = copy.deepcopy(model).double()
    torch.testing.assert_close(wide(x.double()).float(), model(x))
