"""forward registers its hook again on every call, so the hooks pile up and the output shrinks."""

import torch
from torch import nn

KIND = "state"


def damp(module, inputs, output):
    return output * 0.9


class BuggyScaledAdapter(nn.Module):
    def __init__(self):
        super().__init__()
        self.adapter = nn.Linear(5, 5)

    def forward(self, x):
        self.adapter.register_forward_hook(damp)  # BUG
        return x + self.adapter(x)


class FixedScaledAdapter(nn.Module):
    def __init__(self):
        super().__init__()
        self.adapter = nn.Linear(5, 5)
        self.adapter.register_forward_hook(damp)

    def forward(self, x):
        return x + self.adapter(x)


def buggy():
    return BuggyScaledAdapter(), (torch.randn(4, 5),)


def fixed():
    return FixedScaledAdapter(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    model.eval()
    torch.testing.assert_close(model(*args), model(*args))
