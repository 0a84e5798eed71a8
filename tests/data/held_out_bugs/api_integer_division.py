"""Dividing an integer tensor with / now gives floats, which an embedding refuses as indices."""

import torch
from torch import nn

KIND = "api"


class GridEmbedding(nn.Module):
    def __init__(self):
        super().__init__()
        self.row = nn.Embedding(3, 4)
        self.column = nn.Embedding(4, 4)
        self.head = nn.Linear(4, 2)


class BuggyGridEmbedding(GridEmbedding):
    def forward(self, cells):
        rows = cells / 4  # BUG
        return self.head(self.row(rows) + self.column(cells % 4))


class FixedGridEmbedding(GridEmbedding):
    def forward(self, cells):
        rows = cells // 4
        return self.head(self.row(rows) + self.column(cells % 4))


def buggy():
    return BuggyGridEmbedding(), (torch.randint(0, 12, (3, 5)),)


def fixed():
    return FixedGridEmbedding(), (torch.randint(0, 12, (3, 5)),)


def demonstrate(factory):
    model, args = factory()
    model(*args).sum().backward()
