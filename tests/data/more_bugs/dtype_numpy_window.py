"""A NumPy window is float64 and promotes the frames, so the float32 layer raises."""

import numpy as np
import torch
from torch import nn

KIND = "dtype"


class BuggyWindowed(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.from_numpy(np.hamming(8)))  # BUG
        self.bands = nn.Linear(8, 3)

    def forward(self, frames):
        return self.bands(frames * self.window)


class FixedWindowed(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.tensor(np.hamming(8), dtype=torch.get_default_dtype()))
        self.bands = nn.Linear(8, 3)

    def forward(self, frames):
        return self.bands(frames * self.window)


def buggy():
    return BuggyWindowed(), (torch.randn(4, 8),)


def fixed():
    return FixedWindowed(), (torch.randn(4, 8),)


def demonstrate(factory):
    model, args = factory()
    model(*args).sum().backward()
