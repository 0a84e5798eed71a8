"""Scaling a Parameter gives a plain tensor, so the class token is never trained."""

import torch
from torch import nn

KIND = "registration"


class BuggyTokenPool(nn.Module):
    def __init__(self):
        super().__init__()
        self.token = nn.Parameter(torch.randn(1, 1, 6)) * 0.02  # BUG
        self.attend = nn.MultiheadAttention(6, 2, batch_first=True)

    def forward(self, x):
        return self.attend(self.token.expand(len(x), -1, -1), x, x)[0][:, 0]


class FixedTokenPool(nn.Module):
    def __init__(self):
        super().__init__()
        self.token = nn.Parameter(torch.randn(1, 1, 6) * 0.02)
        self.attend = nn.MultiheadAttention(6, 2, batch_first=True)

    def forward(self, x):
        return self.attend(self.token.expand(len(x), -1, -1), x, x)[0][:, 0]


def buggy():
    return BuggyTokenPool(), (torch.randn(3, 4, 6),)


def fixed():
    return FixedTokenPool(), (torch.randn(3, 4, 6),)


def demonstrate(factory):
    model, args = factory()
    known = {id(p) for p in model.parameters()}
    todo = [model(*args).grad_fn]
    while todo:
        node = todo.pop()
        if hasattr(node, "variable"):
            assert id(node.variable) in known, "a trainable tensor is hidden from the optimiser"
        todo += [child for child, _ in node.next_functions if child is not None]
