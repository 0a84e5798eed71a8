"""softmax without a dim normalises a 3-d tensor over the batch."""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "shape"


class BuggyFramePool(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(4, 1, bias=False)
        self.head = nn.Linear(4, 2)

    def forward(self, frames):
        weights = F.softmax(self.score(frames))  # BUG
        return self.head((weights * frames).sum(dim=1))


class FixedFramePool(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(4, 1, bias=False)
        self.head = nn.Linear(4, 2)

    def forward(self, frames):
        weights = F.softmax(self.score(frames), dim=1)
        return self.head((weights * frames).sum(dim=1))


def buggy():
    return BuggyFramePool(), (torch.randn(3, 5, 4),)


def fixed():
    return FixedFramePool(), (torch.randn(3, 5, 4),)


def demonstrate(factory):
    model, args = factory()
    model.eval()
    alone = [model(*[a[i : i + 1] for a in args]) for i in range(len(args[0]))]
    torch.testing.assert_close(torch.cat(alone), model(*args))
