"""Task heads in a plain dict are not trained, saved or cast."""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "registration"


class BuggyMultiTask(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Linear(5, 6)
        self.heads = {"age": nn.Linear(6, 1), "mood": nn.Linear(6, 3)}  # BUG

    def forward(self, x):
        h = F.gelu(self.trunk(x))
        return torch.cat([head(h) for head in self.heads.values()], dim=1)


class FixedMultiTask(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Linear(5, 6)
        self.heads = nn.ModuleDict({"age": nn.Linear(6, 1), "mood": nn.Linear(6, 3)})

    def forward(self, x):
        h = F.gelu(self.trunk(x))
        return torch.cat([head(h) for head in self.heads.values()], dim=1)


def buggy():
    return BuggyMultiTask(), (torch.randn(4, 5),)


def fixed():
    return FixedMultiTask(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    known = {id(p) for p in model.parameters()}
    todo = [model(*args).grad_fn]
    while todo:
        node = todo.pop()
        if hasattr(node, "variable"):
            assert id(node.variable) in known, "a trainable tensor is hidden from the optimiser"
        todo += [child for child, _ in node.next_functions if child is not None]
