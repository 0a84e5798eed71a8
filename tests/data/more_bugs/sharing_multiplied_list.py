"""Multiplying a list repeats one layer, so a checkpoint of three layers loads only the last."""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "sharing"


class BuggyDeepMLP(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(5, 5)] * 3)  # BUG

    def forward(self, x):
        for layer in self.layers:
            x = F.gelu(layer(x))
        return x


class FixedDeepMLP(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(5, 5) for _ in range(3))

    def forward(self, x):
        for layer in self.layers:
            x = F.gelu(layer(x))
        return x


def buggy():
    return BuggyDeepMLP(), (torch.randn(4, 5),)


def fixed():
    return FixedDeepMLP(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, _ = factory()
    state = {k: torch.rand_like(v) for k, v in model.state_dict().items()}
    model.load_state_dict(state)
    torch.testing.assert_close(dict(model.state_dict()), state)
