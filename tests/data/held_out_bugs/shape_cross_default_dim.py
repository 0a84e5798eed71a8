"""torch.cross picks the first dimension of size 3, which is the batch when there are three samples."""

import torch
from torch import nn

KIND = "shape"


class NormalHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.tangents = nn.Linear(5, 6)


class BuggyNormalHead(NormalHead):
    def forward(self, x):
        u, v = self.tangents(x).chunk(2, dim=-1)
        return torch.cross(u, v)  # BUG


class FixedNormalHead(NormalHead):
    def forward(self, x):
        u, v = self.tangents(x).chunk(2, dim=-1)
        return torch.cross(u, v, dim=-1)


def buggy():
    return BuggyNormalHead(), (torch.randn(3, 5),)


def fixed():
    return FixedNormalHead(), (torch.randn(3, 5),)


def demonstrate(factory):
    model, args = factory()
    model.eval()
    together = model(*args)
    for i in range(len(args[0])):
        torch.testing.assert_close(model(*(a[i : i + 1] for a in args)), together[i : i + 1])
