"""A gate that is not an nn.Module hides its layers from the optimiser and from checkpoints."""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "registration"


class BuggyGate:  # BUG
    def __init__(self, width):
        super().__init__()
        self.squeeze, self.excite = nn.Linear(width, 2), nn.Linear(2, width)

    def apply_to(self, x):
        return x * self.excite(F.silu(self.squeeze(x))).sigmoid()


class BuggyGatedNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.head = BuggyGate(6), nn.Linear(6, 2)

    def forward(self, x):
        return self.head(self.gate.apply_to(x))


class FixedGate(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.squeeze, self.excite = nn.Linear(width, 2), nn.Linear(2, width)

    def apply_to(self, x):
        return x * self.excite(F.silu(self.squeeze(x))).sigmoid()


class FixedGatedNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.head = FixedGate(6), nn.Linear(6, 2)

    def forward(self, x):
        return self.head(self.gate.apply_to(x))


def buggy():
    return BuggyGatedNet(), (torch.randn(4, 6),)


def fixed():
    return FixedGatedNet(), (torch.randn(4, 6),)


def demonstrate(factory):
    model, args = factory()
    known = {id(p) for p in model.parameters()}
    todo = [model(*args).grad_fn]
    while todo:
        node = todo.pop()
        if hasattr(node, "variable"):
            assert id(node.variable) in known, "a trainable tensor is hidden from the optimiser"
        todo += [child for child, _ in node.next_functions if child is not None]
