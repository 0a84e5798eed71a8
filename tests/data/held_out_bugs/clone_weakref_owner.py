"""In a deep copy the adapter's weak reference still points at the original model."""

import copy
import weakref

import torch
from torch import nn

KIND = "clone"


class Adapter(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(6, 6)

    def forward(self, x, prompt=None):
        if prompt is None:
            prompt = self.owner().prompt
        return x + self.project(x + prompt).tanh()


class BuggyPromptedEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.prompt = nn.Parameter(torch.randn(6))
        self.adapter = Adapter()
        self.adapter.owner = weakref.ref(self)  # BUG
        self.head = nn.Linear(6, 2)

    def forward(self, x):
        return self.head(self.adapter(x).mean(dim=1))  # BUG


class FixedPromptedEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.prompt = nn.Parameter(torch.randn(6))
        self.adapter = Adapter()
        self.head = nn.Linear(6, 2)

    def forward(self, x):
        return self.head(self.adapter(x, self.prompt).mean(dim=1))


def buggy():
    return BuggyPromptedEncoder(), (torch.randn(3, 4, 6),)


def fixed():
    return FixedPromptedEncoder(), (torch.randn(3, 4, 6),)


def demonstrate(factory):
    model, args = factory()
    twin = copy.deepcopy(model.eval())
    before = twin(*args)
    with torch.no_grad():
        for p in model.parameters():
            p.add_(1)
    torch.testing.assert_close(twin(*args), before)
