"""Only the encoder's forward method is kept, so its weights belong to no model."""

import torch
from torch import nn

KIND = "registration"


class BuggyProbe(nn.Module):
    def __init__(self):
        super().__init__()
        encoder = nn.Sequential(nn.Linear(5, 6), nn.GELU())
        self.encode = encoder.forward  # BUG
        self.head = nn.Linear(6, 2)

    def forward(self, x):
        return self.head(self.encode(x))


class FixedProbe(nn.Module):
    def __init__(self):
        super().__init__()
        encoder = nn.Sequential(nn.Linear(5, 6), nn.GELU())
        self.encode = encoder
        self.head = nn.Linear(6, 2)

    def forward(self, x):
        return self.head(self.encode(x))


def buggy():
    return BuggyProbe(), (torch.randn(4, 5),)


def fixed():
    return FixedProbe(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    known = {id(p) for p in model.parameters()}
    todo = [model(*args).grad_fn]
    while todo:
        node = todo.pop()
        if hasattr(node, "variable"):
            assert id(node.variable) in known, "a trainable tensor is hidden from the optimiser"
        todo += [child for child, _ in node.next_functions if child is not None]
