"""deepcopy raises KeyError because the config answers every attribute lookup from its keys."""

import copy
import types

import torch
import torch.nn.functional as F
from torch import nn

KIND = "clone"


class DotDict(dict):
    __getattr__ = dict.__getitem__  # BUG


class ConfiguredMLP(nn.Module):
    def forward(self, x):
        return self.head(F.leaky_relu(self.hidden(x), self.config.slope))


class BuggyConfiguredMLP(ConfiguredMLP):
    def __init__(self):
        super().__init__()
        self.config = DotDict(width=8, slope=0.2)  # BUG
        self.hidden = nn.Linear(5, self.config.width)
        self.head = nn.Linear(self.config.width, 2)


class FixedConfiguredMLP(ConfiguredMLP):
    def __init__(self):
        super().__init__()
        self.config = types.SimpleNamespace(width=8, slope=0.2)
        self.hidden = nn.Linear(5, self.config.width)
        self.head = nn.Linear(self.config.width, 2)


def buggy():
    return BuggyConfiguredMLP(), (torch.randn(4, 5),)


def fixed():
    return FixedConfiguredMLP(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    twin = copy.deepcopy(model.eval())
    before = twin(*args)
    with torch.no_grad():
        for p in model.parameters():
            p.add_(1)
    torch.testing.assert_close(twin(*args), before)
