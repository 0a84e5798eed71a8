"""Correct: the auxiliary head runs in training mode only, and in-place operations touch no saved tensor."""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "none"


class DeeplySupervised(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(2, 2, 3, padding=1)
        self.auxiliary = nn.Linear(2, 3)
        self.head = nn.Sequential(nn.Linear(2, 6), nn.Tanh(), nn.Linear(6, 3))

    def forward(self, image):
        h = self.stem(image)
        h += image
        h = F.silu(h, inplace=True).mean(dim=(2, 3))
        return (self.head(h), self.auxiliary(h)) if self.training else self.head(h)


def fixed():
    return DeeplySupervised(), (torch.randn(3, 2, 6, 6),)
