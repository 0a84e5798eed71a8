"""Reentrant checkpointing of the first block leaves it without gradients: its input needs none."""

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

KIND = "gradient"


class CheckpointedStem(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Linear(5, 8), nn.GELU())
        self.head = nn.Linear(8, 2)


class BuggyCheckpointedStem(CheckpointedStem):
    def forward(self, x):
        h = checkpoint(self.stem, x, use_reentrant=True) if self.training else self.stem(x)  # BUG
        return self.head(h)


class FixedCheckpointedStem(CheckpointedStem):
    def forward(self, x):
        h = checkpoint(self.stem, x, use_reentrant=False) if self.training else self.stem(x)
        return self.head(h)


def buggy():
    return BuggyCheckpointedStem(), (torch.randn(4, 5),)


def fixed():
    return FixedCheckpointedStem(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    model(*args).sum().backward()
    for name, p in model.named_parameters():
        assert p.grad is not None and p.grad.isfinite().all(), name
