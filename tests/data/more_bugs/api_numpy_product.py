"""np.product no longer exists, so forward raises."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

KIND = "api"


class BuggyFlatHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = nn.Conv2d(2, 3, 3), nn.Linear(12, 2)

    def forward(self, image):
        h = F.gelu(self.conv(image))
        return self.head(h.reshape(-1, int(np.product(h.shape[1:]))))  # BUG


class FixedFlatHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = nn.Conv2d(2, 3, 3), nn.Linear(12, 2)

    def forward(self, image):
        h = F.gelu(self.conv(image))
        return self.head(h.reshape(-1, int(np.prod(h.shape[1:]))))


def buggy():
    return BuggyFlatHead(), (torch.randn(3, 2, 4, 4),)


def fixed():
    return FixedFlatHead(), (torch.randn(3, 2, 4, 4),)


def demonstrate(factory):
    model, args = factory()
    model(*args).sum().backward()
