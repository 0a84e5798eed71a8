"""A module used as a default argument is shared by every instance."""

import torch
from torch import nn

KIND = "sharing"


class Critic(nn.Module):
    def forward(self, x):
        return self.head(self.activation(self.hidden(x)))


class BuggyCritic(Critic):
    def __init__(self, activation=nn.PReLU(8)):  # BUG
        super().__init__()
        self.hidden = nn.Linear(5, 8)
        self.activation = activation  # BUG
        self.head = nn.Linear(8, 1)


class FixedCritic(Critic):
    def __init__(self, activation=None):
        super().__init__()
        self.hidden = nn.Linear(5, 8)
        self.activation = nn.PReLU(8) if activation is None else activation
        self.head = nn.Linear(8, 1)


def buggy():
    return BuggyCritic(), (torch.randn(4, 5),)


def fixed():
    return FixedCritic(), (torch.randn(4, 5),)


def demonstrate(factory):
    (first, _), (second, _) = factory(), factory()
    assert not {p.data_ptr() for p in first.parameters()} & {p.data_ptr() for p in second.parameters()}
