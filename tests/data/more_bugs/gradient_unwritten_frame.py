"""The first frame of an empty tensor is never written, so garbage enters the model."""

import torch
from torch import nn

KIND = "gradient"


class BuggyDeltas(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 2)

    def forward(self, frames):
        deltas = torch.empty_like(frames)  # BUG
        deltas[:, 1:] = frames.diff(dim=1)
        return self.head(frames + deltas)


class FixedDeltas(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 2)

    def forward(self, frames):
        deltas = torch.zeros_like(frames)
        deltas[:, 1:] = frames.diff(dim=1)
        return self.head(frames + deltas)


def buggy():
    return BuggyDeltas(), (torch.randn(3, 5, 4),)


def fixed():
    return FixedDeltas(), (torch.randn(3, 5, 4),)


def demonstrate(factory):
    previous = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True)  # fills uninitialised memory with NaN
    try:
        model, args = factory()
        assert model(*args).isfinite().all()
    finally:
        torch.use_deterministic_algorithms(previous)
