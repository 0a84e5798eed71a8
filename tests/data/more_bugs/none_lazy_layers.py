"""Correct: lazy layers have no shapes until the first call."""

import torch
from torch import nn

KIND = "none"


class LazyNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.LazyConv2d(3, 3), nn.GELU(), nn.Flatten(), nn.LazyLinear(2))

    def forward(self, image):
        return self.net(image)


def fixed():
    return LazyNet(), (torch.randn(3, 2, 5, 5),)
