"""A PReLU given as a default argument is shared by every model, so training one changes the rest."""

import copy

import torch
from torch import nn

KIND = "sharing"


class BuggyProjector(nn.Module):
    def __init__(self, activation=nn.PReLU()):  # BUG
        super().__init__()
        self.up, self.down = nn.Linear(5, 8), nn.Linear(8, 2)
        self.activation = nn.PReLU() if activation is None else activation

    def forward(self, x):
        return self.down(self.activation(self.up(x)))


class FixedProjector(nn.Module):
    def __init__(self, activation=None):
        super().__init__()
        self.up, self.down = nn.Linear(5, 8), nn.Linear(8, 2)
        self.activation = nn.PReLU() if activation is None else activation

    def forward(self, x):
        return self.down(self.activation(self.up(x)))


def buggy():
    return BuggyProjector(), (torch.randn(4, 5),)


def fixed():
    return FixedProjector(), (torch.randn(4, 5),)


def demonstrate(factory):
    (model, args), (other, _) = factory(), factory()
    before = copy.deepcopy(other.state_dict())
    model(*args).square().mean().backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    torch.testing.assert_close(other.state_dict(), before)
