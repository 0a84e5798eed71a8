"""Correct: whole layers are skipped at random in training and get no gradient in that step."""

import torch
from torch import nn

KIND = "none"


class LayerDrop(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(5, 5) for _ in range(4))
        self.head = nn.Linear(5, 2)

    def forward(self, x):
        for layer in self.layers:
            if not self.training:
                x = x + 0.7 * layer(x).tanh()
            elif torch.rand((), device="cpu") < 0.7:
                x = x + layer(x).tanh()
        return self.head(x)


def fixed():
    return LayerDrop(), (torch.randn(4, 5),)
