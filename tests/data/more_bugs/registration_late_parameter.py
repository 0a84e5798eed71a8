"""The position table is created in the first call, after the optimiser was built."""

import torch
from torch import nn

KIND = "registration"


class BuggyPositioned(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 2)
        self.positions = None  # BUG

    def forward(self, x):
        if self.positions is None:  # BUG
            self.positions = nn.Parameter(x.new_zeros(16, 4))  # BUG
        return self.head((x + self.positions[: x.shape[1]]).tanh())


class FixedPositioned(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 2)
        self.positions = nn.Parameter(torch.zeros(16, 4))

    def forward(self, x):
        return self.head((x + self.positions[: x.shape[1]]).tanh())


def buggy():
    return BuggyPositioned(), (torch.randn(3, 5, 4),)


def fixed():
    return FixedPositioned(), (torch.randn(3, 5, 4),)


def demonstrate(factory):
    model, args = factory()
    known = {id(p) for p in model.parameters()}
    todo = [model(*args).grad_fn]
    while todo:
        node = todo.pop()
        if hasattr(node, "variable"):
            assert id(node.variable) in known, "a trainable tensor is hidden from the optimiser"
        todo += [child for child, _ in node.next_functions if child is not None]
