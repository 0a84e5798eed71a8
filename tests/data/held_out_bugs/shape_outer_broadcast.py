"""A (batch,) score plus a (batch, 1) bias broadcasts to (batch, batch)."""

import torch
from torch import nn

KIND = "shape"


class BiasedFactorisation(nn.Module):
    def __init__(self):
        super().__init__()
        self.user = nn.Embedding(6, 4)
        self.item = nn.Embedding(7, 4)
        self.item_bias = nn.Embedding(7, 1)


class BuggyBiasedFactorisation(BiasedFactorisation):
    def forward(self, users, items):
        score = (self.user(users) * self.item(items)).sum(dim=1)
        return score + self.item_bias(items)  # BUG


class FixedBiasedFactorisation(BiasedFactorisation):
    def forward(self, users, items):
        score = (self.user(users) * self.item(items)).sum(dim=1)
        return score + self.item_bias(items).squeeze(1)


def buggy():
    return BuggyBiasedFactorisation(), (torch.tensor([0, 3, 5, 2]), torch.tensor([1, 6, 4, 0]))


def fixed():
    return FixedBiasedFactorisation(), (torch.tensor([0, 3, 5, 2]), torch.tensor([1, 6, 4, 0]))


def demonstrate(factory):
    model, args = factory()
    model.eval()
    together = model(*args)
    for i in range(len(args[0])):
        torch.testing.assert_close(model(*(a[i : i + 1] for a in args)), together[i : i + 1])
