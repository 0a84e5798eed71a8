"""Each call adds another hook and never removes it, so steps get slower and memory grows."""

import torch
from torch import nn

KIND = "state"


class BuggyTapped(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(5, 6), nn.Tanh(), nn.Linear(6, 2))

    def forward(self, x):
        taps = []
        self.body[1].register_forward_hook(lambda module, inputs, out: taps.append(out))  # BUG
        logits = self.body(x)
        return torch.cat([logits, taps[0]], dim=1)


class FixedTapped(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(5, 6), nn.Tanh(), nn.Linear(6, 2))

    def forward(self, x):
        taps = []
        with self.body[1].register_forward_hook(lambda module, inputs, out: taps.append(out)):
            logits = self.body(x)
        return torch.cat([logits, taps[0]], dim=1)


def buggy():
    return BuggyTapped(), (torch.randn(4, 5),)


def fixed():
    return FixedTapped(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    sizes = []
    for _ in range(4):
        model(*args).sum().backward()
        held = [v for m in model.modules() for v in vars(m).values() if isinstance(v, (list, dict))]
        sizes.append(sum(map(len, held)))
    assert sizes[-1] == sizes[1], sizes
