"""An override of train() returns None, so `model = model.eval()` loses the model."""

import torch
from torch import nn

KIND = "state"


class Probe(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.head = nn.BatchNorm1d(5), nn.Linear(5, 2)

    def forward(self, x):
        return self.head(self.norm(x))


class BuggyProbe(Probe):
    def train(self, mode=True):  # BUG
        super().train(mode)
        self.norm.eval()


class FixedProbe(Probe):
    def train(self, mode=True):
        super().train(mode)
        self.norm.eval()
        return self


def buggy():
    return BuggyProbe(), (torch.randn(4, 5),)


def fixed():
    return FixedProbe(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    model.eval()(*args)
