"""The second critic is a shallow copy, so both critics have the same weights for ever."""

import copy

import torch
from torch import nn

KIND = "sharing"


class BuggyTwinCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Linear(5, 6), nn.Tanh(), nn.Linear(6, 1))
        self.second = copy.copy(self.first)  # BUG
        for layer in self.second[::2]:
            layer.reset_parameters()

    def forward(self, x):
        return torch.cat([self.first(x), self.second(x)], dim=1)


class FixedTwinCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Linear(5, 6), nn.Tanh(), nn.Linear(6, 1))
        self.second = copy.deepcopy(self.first)
        for layer in self.second[::2]:
            layer.reset_parameters()

    def forward(self, x):
        return torch.cat([self.first(x), self.second(x)], dim=1)


def buggy():
    return BuggyTwinCritic(), (torch.randn(4, 5),)


def fixed():
    return FixedTwinCritic(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, _ = factory()
    state = {k: torch.rand_like(v) for k, v in model.state_dict().items()}
    model.load_state_dict(state)
    torch.testing.assert_close(dict(model.state_dict()), state)
