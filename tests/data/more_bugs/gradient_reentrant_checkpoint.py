"""A reentrant checkpoint around the first block leaves it without gradients."""

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

KIND = "gradient"


class BuggyThrifty(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = nn.Sequential(nn.Linear(5, 6), nn.GELU())
        self.head = nn.Linear(6, 2)

    def forward(self, x):
        return self.head(checkpoint(self.block, x, use_reentrant=True))  # BUG


class FixedThrifty(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = nn.Sequential(nn.Linear(5, 6), nn.GELU())
        self.head = nn.Linear(6, 2)

    def forward(self, x):
        return self.head(checkpoint(self.block, x, use_reentrant=False))


def buggy():
    return BuggyThrifty(), (torch.randn(4, 5),)


def fixed():
    return FixedThrifty(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    model(*args).square().sum().backward()
    for name, p in model.named_parameters():
        assert p.grad is not None and p.grad.isfinite().all(), name
