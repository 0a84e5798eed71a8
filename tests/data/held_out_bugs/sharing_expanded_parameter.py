"""The Parameter is an expanded view whose rows overlap, so the optimiser step raises."""

import torch
from torch import nn

KIND = "sharing"


class PerJointAffine(nn.Module):
    def forward(self, joints):
        return self.head((joints * self.scale).flatten(1))


class BuggyPerJointAffine(PerJointAffine):
    def __init__(self):
        super().__init__()
        start = torch.tensor([1.0, 0.5, 2.0])
        self.scale = nn.Parameter(start.expand(5, 3))  # BUG
        self.head = nn.Linear(15, 2)


class FixedPerJointAffine(PerJointAffine):
    def __init__(self):
        super().__init__()
        start = torch.tensor([1.0, 0.5, 2.0])
        self.scale = nn.Parameter(start.repeat(5, 1))
        self.head = nn.Linear(15, 2)


def buggy():
    return BuggyPerJointAffine(), (torch.randn(4, 5, 3),)


def fixed():
    return FixedPerJointAffine(), (torch.randn(4, 5, 3),)


def demonstrate(factory):
    model, args = factory()
    model(*args).square().sum().backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
