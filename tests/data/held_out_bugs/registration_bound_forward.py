"""Only the gate's bound forward method is stored, so the gate itself is not a submodule."""

import torch
from torch import nn

KIND = "registration"


class GatedTabular(nn.Module):
    def forward(self, x):
        return self.head(x * self.gate(x))


class BuggyGatedTabular(GatedTabular):
    def __init__(self):
        super().__init__()
        gate = nn.Sequential(nn.Linear(6, 6), nn.Sigmoid())
        self.gate = gate.forward  # BUG
        self.head = nn.Linear(6, 2)


class FixedGatedTabular(GatedTabular):
    def __init__(self):
        super().__init__()
        gate = nn.Sequential(nn.Linear(6, 6), nn.Sigmoid())
        self.gate = gate
        self.head = nn.Linear(6, 2)


def buggy():
    return BuggyGatedTabular(), (torch.randn(4, 6),)


def fixed():
    return FixedGatedTabular(), (torch.randn(4, 6),)


def demonstrate(factory):
    model, args = factory()
    known = {id(p) for p in model.parameters()}
    pending = [model(*args).grad_fn]
    while pending:
        node = pending.pop()
        if hasattr(node, "variable"):
            assert id(node.variable) in known, "a trainable tensor is not in parameters()"
        pending += [child for child, _ in node.next_functions if child is not None]
