"""/ on integer tensors now gives floats, which cannot be used as indices."""

import torch
from torch import nn

KIND = "api"


class BuggyPeakRow(nn.Module):
    def __init__(self):
        super().__init__()
        self.heat, self.row = nn.Conv2d(2, 1, 1), nn.Embedding(4, 3)

    def forward(self, image):
        score, where = self.heat(image).flatten(1).max(dim=1)
        row = where / image.shape[-1]  # BUG
        return self.row(row) * score[:, None].sigmoid()


class FixedPeakRow(nn.Module):
    def __init__(self):
        super().__init__()
        self.heat, self.row = nn.Conv2d(2, 1, 1), nn.Embedding(4, 3)

    def forward(self, image):
        score, where = self.heat(image).flatten(1).max(dim=1)
        row = where // image.shape[-1]
        return self.row(row) * score[:, None].sigmoid()


def buggy():
    return BuggyPeakRow(), (torch.randn(3, 2, 4, 4),)


def fixed():
    return FixedPeakRow(), (torch.randn(3, 2, 4, 4),)


def demonstrate(factory):
    model, args = factory()
    model(*args).sum().backward()
