"""A deep copy is modulated by the gain of the original, which its hook closed over."""

import copy

import torch
from torch import nn

KIND = "clone"


class BuggyGainedTrunk(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(5, 6), nn.Tanh(), nn.Linear(6, 2))
        self.gain = nn.Parameter(torch.ones(6))
        self.trunk[1].register_forward_hook(lambda module, inputs, out: out * self.gain)  # BUG

    def forward(self, x):
        return self.trunk(x)


class FixedGainedTrunk(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(5, 6), nn.Tanh(), nn.Linear(6, 2))
        self.gain = nn.Parameter(torch.ones(6))
        self.trunk[1].register_forward_hook(self.modulate)

    def modulate(self, module, inputs, out):
        return out * self.gain

    def forward(self, x):
        return self.trunk(x)


def buggy():
    return BuggyGainedTrunk(), (torch.randn(4, 5),)


def fixed():
    return FixedGainedTrunk(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    twin = copy.deepcopy(model.eval())
    before = model(*args).detach().clone()
    with torch.no_grad():
        for p in model.parameters():
            p.add_(1)
    torch.testing.assert_close(twin(*args), before)
