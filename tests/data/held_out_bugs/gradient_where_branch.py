"""torch.where hides a fractional power of negative numbers in forward but not in backward."""

import torch
from torch import nn

KIND = "gradient"


class GammaCurve(nn.Module):
    def __init__(self):
        super().__init__()
        self.colour = nn.Linear(6, 12)


class BuggyGammaCurve(GammaCurve):
    def forward(self, x):
        h = self.colour(x)
        curved = 1.055 * h.pow(1 / 2.4) - 0.055  # BUG
        return torch.where(h > 0.0031308, curved, 12.92 * h)


class FixedGammaCurve(GammaCurve):
    def forward(self, x):
        h = self.colour(x)
        curved = 1.055 * h.clamp(min=0.0031308).pow(1 / 2.4) - 0.055
        return torch.where(h > 0.0031308, curved, 12.92 * h)


def buggy():
    return BuggyGammaCurve(), (torch.randn(4, 6),)


def fixed():
    return FixedGammaCurve(), (torch.randn(4, 6),)


def demonstrate(factory):
    model, args = factory()
    model(*args).sum().backward()
    for name, p in model.named_parameters():
        assert p.grad is not None and p.grad.isfinite().all(), name
