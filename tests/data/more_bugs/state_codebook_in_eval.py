"""Cluster centres keep moving during evaluation, so test data leaks into the model."""

import copy

import torch
from torch import nn

KIND = "state"


class BuggySoftClusters(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Linear(5, 4)
        self.register_buffer("centres", torch.randn(3, 4))

    def forward(self, x):
        h = self.encode(x)
        assignment = (h @ self.centres.T).softmax(dim=-1)
        with torch.no_grad():  # BUG
            self.centres = 0.9 * self.centres + 0.1 * (assignment.T @ h)
        return assignment


class FixedSoftClusters(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Linear(5, 4)
        self.register_buffer("centres", torch.randn(3, 4))

    def forward(self, x):
        h = self.encode(x)
        assignment = (h @ self.centres.T).softmax(dim=-1)
        if self.training:
            with torch.no_grad():
                self.centres = 0.9 * self.centres + 0.1 * (assignment.T @ h)
        return assignment


def buggy():
    return BuggySoftClusters(), (torch.randn(4, 5),)


def fixed():
    return FixedSoftClusters(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    before = copy.deepcopy(model.eval().state_dict())
    model(*args)
    torch.testing.assert_close(model.state_dict(), before)
