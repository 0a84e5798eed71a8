"""np.product was removed in NumPy 2."""

import numpy as np
import torch
from torch import nn

KIND = "api"


class FlatEncoder(nn.Module):
    def forward(self, observation):
        return self.net(observation)


class BuggyFlatEncoder(FlatEncoder):
    def __init__(self, observation_shape=(2, 3, 3)):
        super().__init__()
        size = int(np.product(observation_shape))  # BUG
        self.net = nn.Sequential(nn.Flatten(), nn.Linear(size, 6), nn.Tanh(), nn.Linear(6, 2))


class FixedFlatEncoder(FlatEncoder):
    def __init__(self, observation_shape=(2, 3, 3)):
        super().__init__()
        size = int(np.prod(observation_shape))
        self.net = nn.Sequential(nn.Flatten(), nn.Linear(size, 6), nn.Tanh(), nn.Linear(6, 2))


def buggy():
    return BuggyFlatEncoder(), (torch.randn(4, 2, 3, 3),)


def fixed():
    return FixedFlatEncoder(), (torch.randn(4, 2, 3, 3),)


def demonstrate(factory):
    model, args = factory()
    model(*args).sum().backward()
