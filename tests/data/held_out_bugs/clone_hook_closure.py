"""A deep copy's hook rescales with the original's gain, because the hook is a closure."""

import copy

import torch
from torch import nn

KIND = "clone"


class PyramidTap(nn.Module):
    def forward(self, x):
        return self.head(self.conv(x).tanh().mean(dim=(2, 3)))


class BuggyPyramidTap(PyramidTap):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(2, 4, 3)
        self.gain = nn.Parameter(torch.rand(4, 1, 1) + 0.5)
        self.head = nn.Linear(4, 2)
        self.conv.register_forward_hook(lambda module, inputs, out: out * self.gain)  # BUG


class FixedPyramidTap(PyramidTap):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(2, 4, 3)
        self.gain = nn.Parameter(torch.rand(4, 1, 1) + 0.5)
        self.head = nn.Linear(4, 2)
        self.conv.register_forward_hook(self.rescale)

    def rescale(self, module, inputs, out):
        return out * self.gain


def buggy():
    return BuggyPyramidTap(), (torch.randn(3, 2, 6, 6),)


def fixed():
    return FixedPyramidTap(), (torch.randn(3, 2, 6, 6),)


def demonstrate(factory):
    model, args = factory()
    twin = copy.deepcopy(model.eval())
    before = twin(*args)
    with torch.no_grad():
        for p in model.parameters():
            p.add_(1)
    torch.testing.assert_close(twin(*args), before)
