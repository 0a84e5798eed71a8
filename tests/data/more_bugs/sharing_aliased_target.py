"""The target weights are a view of the online ones, until a cast or a move separates them."""

import torch
from torch import nn

KIND = "sharing"


class Critic(nn.Module):
    def forward(self, x):
        return self.online(x) - 0.5 * x @ self.target.T


class BuggyCritic(Critic):
    def __init__(self):
        super().__init__()
        self.online = nn.Linear(5, 2)
        self.register_buffer("target", self.online.weight.detach())  # BUG


class FixedCritic(Critic):
    def __init__(self):
        super().__init__()
        self.online = nn.Linear(5, 2)
        self.register_buffer("target", self.online.weight.detach().clone())


def buggy():
    return BuggyCritic(), (torch.randn(4, 5),)


def fixed():
    return FixedCritic(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, _ = factory()
    before = model.target.clone()
    nn.init.zeros_(model.online.weight)
    torch.testing.assert_close(model.target, before)
