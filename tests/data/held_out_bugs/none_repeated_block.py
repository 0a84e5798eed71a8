"""Correct: one block is listed at every depth on purpose, and a plain list holds registered layers."""

import torch
from torch import nn

KIND = "none"


class UniversalEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        block = nn.Sequential(nn.LayerNorm(6), nn.Linear(6, 6), nn.Tanh())
        self.depths = nn.ModuleList([block] * 3)
        self.left = nn.Linear(6, 2)
        self.right = nn.Linear(6, 2)
        self.exits = [self.left, self.right]

    def forward(self, x):
        for block in self.depths:
            x = x + block(x)
        return torch.cat([head(x) for head in self.exits], dim=-1)


def fixed():
    return UniversalEncoder(), (torch.randn(3, 4, 6),)
