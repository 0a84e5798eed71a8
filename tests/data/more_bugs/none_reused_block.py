"""Correct: one block is applied at every depth on purpose, and an auxiliary head runs in training only."""

import torch
from torch import nn

KIND = "none"


class Universal(nn.Module):
    def __init__(self):
        super().__init__()
        shared = nn.Sequential(nn.LayerNorm(5), nn.Linear(5, 5), nn.Tanh())
        self.depths = nn.ModuleList([shared, shared, shared])
        self.head, self.auxiliary = nn.Linear(5, 2), nn.Linear(5, 2)

    def forward(self, x):
        for block in self.depths:
            x = x + block(x)
        return (self.head(x), self.auxiliary(x)) if self.training else self.head(x)


def fixed():
    return Universal(), (torch.randn(4, 5),)
