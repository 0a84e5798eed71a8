"""Correct: the residual gate starts at zero, so the branch's gradients are zero on the first step."""

import torch
from torch import nn

KIND = "none"


class ZeroGatedBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.branch = nn.Sequential(nn.Linear(5, 8), nn.GELU(), nn.Linear(8, 5))
        self.gate = nn.Parameter(torch.zeros(()))

    def forward(self, x):
        return x + self.gate * self.branch(x)


def fixed():
    return ZeroGatedBlock(), (torch.randn(4, 5),)
