"""forward reseeds the global generator, so all later shuffling and dropout repeat."""

import torch
from torch import nn

KIND = "state"


class BuggySketch(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 2)

    def forward(self, x):
        torch.manual_seed(7)  # BUG
        planes = torch.randn(6, 4, device="cpu").to(x)  # BUG
        return self.head((x @ planes).tanh())


class FixedSketch(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 2)

    def forward(self, x):
        planes = torch.randn(6, 4, generator=torch.Generator().manual_seed(7), device="cpu").to(x)
        return self.head((x @ planes).tanh())


def buggy():
    return BuggySketch(), (torch.randn(4, 6),)


def fixed():
    return FixedSketch(), (torch.randn(4, 6),)


def demonstrate(factory):
    model, args = factory()
    draws = []
    with torch.random.fork_rng():
        for seed in (1, 2):
            torch.manual_seed(seed)
            model(*args)
            draws.append(torch.rand(8))
    assert not torch.equal(*draws), "forward erased the caller's seed"
