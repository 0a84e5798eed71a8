"""forward reseeds the global generator to redraw a fixed projection, so all later noise repeats."""

import torch
from torch import nn

KIND = "state"


class BuggyRandomFeatures(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        torch.manual_seed(7)  # BUG
        return self.head((x @ torch.randn(5, 8).to(x)).cos())  # BUG


class FixedRandomFeatures(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(8, 2)
        self.register_buffer("basis", torch.randn(5, 8))

    def forward(self, x):
        return self.head((x @ self.basis).cos())


def buggy():
    return BuggyRandomFeatures(), (torch.randn(4, 5),)


def fixed():
    return FixedRandomFeatures(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    draws = []
    for _ in range(2):
        model(*args)
        draws.append(torch.rand(8))
    assert not torch.equal(*draws)
