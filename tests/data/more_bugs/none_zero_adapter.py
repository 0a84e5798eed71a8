"""Correct: one factor of the adapter starts at zero, so the other has zero gradient for one step."""

import torch
from torch import nn

KIND = "none"


class Adapted(nn.Module):
    def __init__(self):
        super().__init__()
        self.base = nn.Linear(6, 4).requires_grad_(False)
        self.down, self.up = nn.Linear(6, 2, bias=False), nn.Linear(2, 4, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x):
        return self.base(x) + self.up(self.down(x))


def fixed():
    return Adapted(), (torch.randn(4, 6),)
