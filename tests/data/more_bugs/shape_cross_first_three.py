"""torch.cross without a dim picks the first dimension of size 3, which here is the batch."""

import torch
from torch import nn

KIND = "shape"


class BuggyFrame(nn.Module):
    def __init__(self):
        super().__init__()
        self.axes = nn.Linear(5, 6)

    def forward(self, x):
        first, second = self.axes(x).chunk(2, dim=-1)
        normal = torch.cross(first, second)  # BUG
        return torch.stack([first, second, normal], dim=1)


class FixedFrame(nn.Module):
    def __init__(self):
        super().__init__()
        self.axes = nn.Linear(5, 6)

    def forward(self, x):
        first, second = self.axes(x).chunk(2, dim=-1)
        normal = torch.cross(first, second, dim=-1)
        return torch.stack([first, second, normal], dim=1)


def buggy():
    return BuggyFrame(), (torch.randn(3, 5),)


def fixed():
    return FixedFrame(), (torch.randn(3, 5),)


def demonstrate(factory):
    model, args = factory()
    model.eval()
    alone = [model(*[a[i : i + 1] for a in args]) for i in range(len(args[0]))]
    torch.testing.assert_close(torch.cat(alone), model(*args))
