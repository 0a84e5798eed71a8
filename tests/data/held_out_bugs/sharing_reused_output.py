"""In eval mode the result is a view of a scratch buffer, which the next call overwrites."""

import torch
from torch import nn

KIND = "sharing"


class BuggyStreamingScorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(5, 3)
        self.register_buffer("scratch", torch.zeros(64, 3), persistent=False)

    def forward(self, x):
        scores = self.score(x).sigmoid()
        if not torch.is_grad_enabled() and not self.training and len(x) <= len(self.scratch):
            return self.scratch[: len(x)].copy_(scores)  # BUG
        return scores


class FixedStreamingScorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(5, 3)

    def forward(self, x):
        scores = self.score(x).sigmoid()
        return scores


def buggy():
    return BuggyStreamingScorer(), (torch.randn(4, 5),)


def fixed():
    return FixedStreamingScorer(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, (x,) = factory()
    model.eval()
    with torch.no_grad():
        first = model(x)
        kept = first.clone()
        model(x + 1)
    torch.testing.assert_close(first, kept)
