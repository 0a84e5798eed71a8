"""The branch that where() discards is a root of a negative number, and its NaN reaches the gradient."""

import torch
from torch import nn

KIND = "gradient"


class BuggyToneCurve(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(5, 6)

    def forward(self, x):
        h = self.mix(x)
        return torch.where(h > 0.04, h.pow(1 / 2.4), 6.54 * h)  # BUG


class FixedToneCurve(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(5, 6)

    def forward(self, x):
        h = self.mix(x)
        return torch.where(h > 0.04, h.clamp_min(0.04).pow(1 / 2.4), 6.54 * h)


def buggy():
    return BuggyToneCurve(), (torch.randn(4, 5) * 2,)


def fixed():
    return FixedToneCurve(), (torch.randn(4, 5) * 2,)


def demonstrate(factory):
    model, args = factory()
    model(*args).square().sum().backward()
    for name, p in model.named_parameters():
        assert p.grad is not None and p.grad.isfinite().all(), name
