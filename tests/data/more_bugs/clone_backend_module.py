"""deepcopy raises because a Python module is kept as an attribute."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

KIND = "clone"


class BuggyPluggable(nn.Module):
    def __init__(self, activation="gelu"):
        super().__init__()
        self.up, self.down = nn.Linear(5, 8), nn.Linear(8, 2)
        self.activation = activation
        self.backend = F  # BUG

    def forward(self, x):
        return self.down(getattr(self.backend, self.activation)(self.up(x)))  # BUG


class FixedPluggable(nn.Module):
    def __init__(self, activation="gelu"):
        super().__init__()
        self.up, self.down = nn.Linear(5, 8), nn.Linear(8, 2)
        self.activation = activation

    def forward(self, x):
        return self.down(getattr(F, self.activation)(self.up(x)))


def buggy():
    return BuggyPluggable(), (torch.randn(4, 5),)


def fixed():
    return FixedPluggable(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    model.eval()
    torch.testing.assert_close(copy.deepcopy(model)(*args), model(*args))
