"""deepcopy raises because the snapshot of the initial weights is still attached to them."""

import copy

import torch
from torch import nn

KIND = "clone"


class BuggyAnchored(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(5, 3)
        self.register_buffer("anchor", self.fc.weight.clone())  # BUG

    def drift_penalty(self):
        return (self.fc.weight - self.anchor).square().sum()

    def forward(self, x):
        return self.fc(x).tanh()


class FixedAnchored(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(5, 3)
        self.register_buffer("anchor", self.fc.weight.detach().clone())

    def drift_penalty(self):
        return (self.fc.weight - self.anchor).square().sum()

    def forward(self, x):
        return self.fc(x).tanh()


def buggy():
    return BuggyAnchored(), (torch.randn(4, 5),)


def fixed():
    return FixedAnchored(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    model.eval()
    torch.testing.assert_close(copy.deepcopy(model)(*args), model(*args))
