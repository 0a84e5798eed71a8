"""A mean without keepdim broadcasts along the actions, unnoticed while batch and actions are both 4."""

import torch
from torch import nn

KIND = "shape"


class BuggyDueling(nn.Module):
    def __init__(self):
        super().__init__()
        self.value, self.advantage = nn.Linear(5, 1), nn.Linear(5, 4)

    def forward(self, obs):
        advantage = self.advantage(obs)
        return self.value(obs) + advantage - advantage.mean(dim=1)  # BUG


class FixedDueling(nn.Module):
    def __init__(self):
        super().__init__()
        self.value, self.advantage = nn.Linear(5, 1), nn.Linear(5, 4)

    def forward(self, obs):
        advantage = self.advantage(obs)
        return self.value(obs) + advantage - advantage.mean(dim=1, keepdim=True)


def buggy():
    return BuggyDueling(), (torch.randn(4, 5),)


def fixed():
    return FixedDueling(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    model.eval()
    alone = [model(*[a[i : i + 1] for a in args]) for i in range(len(args[0]))]
    torch.testing.assert_close(torch.cat(alone), model(*args))
