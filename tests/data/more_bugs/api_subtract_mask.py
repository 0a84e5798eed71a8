"""Comparisons now give bool tensors, which cannot be subtracted from 1."""

import torch
from torch import nn

KIND = "api"


class BuggyBagOfWords(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(8, 4), nn.Linear(4, 2)

    def forward(self, tokens):
        keep = 1 - tokens.eq(0)  # BUG
        return self.head((self.embed(tokens) * keep[..., None]).sum(dim=1))


class FixedBagOfWords(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(8, 4), nn.Linear(4, 2)

    def forward(self, tokens):
        keep = ~tokens.eq(0)
        return self.head((self.embed(tokens) * keep[..., None]).sum(dim=1))


def buggy():
    return BuggyBagOfWords(), (torch.tensor([[3, 1, 5, 2], [4, 6, 0, 0], [2, 2, 7, 0]]),)


def fixed():
    return FixedBagOfWords(), (torch.tensor([[3, 1, 5, 2], [4, 6, 0, 0], [2, 2, 7, 0]]),)


def demonstrate(factory):
    model, args = factory()
    model(*args).sum().backward()
