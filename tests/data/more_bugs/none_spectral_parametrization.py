"""Correct: power iteration updates buffers in training; PyTorch saves parametrized layers by state dict only."""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "none"


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.utils.parametrizations.spectral_norm(nn.Linear(5, 6))
        self.head = nn.Linear(6, 1)

    def forward(self, x):
        return self.head(F.leaky_relu(self.fc(x), 0.2))


def fixed():
    return Critic(), (torch.randn(4, 5),)
