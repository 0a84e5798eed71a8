"""deepcopy raises KeyError because the config answers unknown attributes with the wrong exception."""

import copy

import torch
from torch import nn

KIND = "clone"


class BuggyConfig(dict):
    def __getattr__(self, name):
        return self[name]  # BUG


class BuggyConfigured(nn.Module):
    def __init__(self):
        super().__init__()
        self.config = BuggyConfig(width=6, temperature=2.0)
        self.head = nn.Linear(self.config.width, 3)

    def forward(self, x):
        return self.head(x) / self.config.temperature


class FixedConfig(dict):
    def __getattr__(self, name):
        if name not in self:
            raise AttributeError(name)
        return self[name]


class FixedConfigured(nn.Module):
    def __init__(self):
        super().__init__()
        self.config = FixedConfig(width=6, temperature=2.0)
        self.head = nn.Linear(self.config.width, 3)

    def forward(self, x):
        return self.head(x) / self.config.temperature


def buggy():
    return BuggyConfigured(), (torch.randn(3, 6),)


def fixed():
    return FixedConfigured(), (torch.randn(3, 6),)


def demonstrate(factory):
    model, args = factory()
    model.eval()
    torch.testing.assert_close(copy.deepcopy(model)(*args), model(*args))
