"""np.trapz no longer exists, so the model cannot be built."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

KIND = "api"


class BuggySmoother(nn.Module):
    def __init__(self):
        super().__init__()
        bump = np.exp(-np.linspace(-2, 2, 5) ** 2)
        bump = bump / np.trapz(bump)  # BUG
        self.register_buffer("kernel", torch.tensor(bump.tolist()).view(1, 1, 5))
        self.head = nn.Linear(5, 2)

    def forward(self, signal):
        return self.head(F.conv1d(signal, self.kernel))


class FixedSmoother(nn.Module):
    def __init__(self):
        super().__init__()
        bump = np.exp(-np.linspace(-2, 2, 5) ** 2)
        bump = bump / np.trapezoid(bump)
        self.register_buffer("kernel", torch.tensor(bump.tolist()).view(1, 1, 5))
        self.head = nn.Linear(5, 2)

    def forward(self, signal):
        return self.head(F.conv1d(signal, self.kernel))


def buggy():
    return BuggySmoother(), (torch.randn(3, 1, 9),)


def fixed():
    return FixedSmoother(), (torch.randn(3, 1, 9),)


def demonstrate(factory):
    model, args = factory()
    model(*args).sum().backward()
