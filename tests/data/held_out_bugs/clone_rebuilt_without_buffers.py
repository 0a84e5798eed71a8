"""A hand-written __deepcopy__ copies the parameters but forgets the running statistics."""

import copy

import torch
from torch import nn

KIND = "clone"


class ValueNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(5)
        self.value = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 1))

    def forward(self, x):
        return self.value(self.norm(x))


class BuggyValueNet(ValueNet):
    def __deepcopy__(self, memo):
        twin = type(self)().to(self.norm.weight).train(self.training)  # BUG
        for new, old in zip(twin.parameters(), self.parameters()):  # BUG
            new.data.copy_(old.data)  # BUG
        return twin


class FixedValueNet(ValueNet):
    def __deepcopy__(self, memo):
        twin = memo[id(self)] = type(self).__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__dict__, memo))
        return twin


def buggy():
    return BuggyValueNet(), (torch.randn(4, 5),)


def fixed():
    return FixedValueNet(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    model(*args)
    model.eval()
    torch.testing.assert_close(copy.deepcopy(model)(*args), model(*args))
