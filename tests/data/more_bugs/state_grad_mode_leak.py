"""forward switches autograd back on, even inside the caller's no_grad block."""

import torch
from torch import nn

KIND = "state"


class BuggyFrozenFeatures(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Linear(5, 6).requires_grad_(False)
        self.head = nn.Linear(6, 2)

    def forward(self, x):
        torch.set_grad_enabled(False)  # BUG
        h = self.features(x).tanh()
        torch.set_grad_enabled(True)  # BUG
        return self.head(h)


class FixedFrozenFeatures(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Linear(5, 6).requires_grad_(False)
        self.head = nn.Linear(6, 2)

    def forward(self, x):
        h = self.features(x).tanh()
        return self.head(h)


def buggy():
    return BuggyFrozenFeatures(), (torch.randn(4, 5),)


def fixed():
    return FixedFrozenFeatures(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    with torch.no_grad():
        model.eval()(*args)
        assert not torch.is_grad_enabled()
