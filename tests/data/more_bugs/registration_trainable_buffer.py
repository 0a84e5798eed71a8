"""A learnable temperature is registered as a buffer, so the optimiser never updates it."""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "registration"


class BuggyCosineHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.classes = nn.Parameter(torch.randn(3, 5))
        self.register_buffer("log_scale", torch.tensor(1.0, requires_grad=True))  # BUG

    def forward(self, x):
        return F.cosine_similarity(x[:, None], self.classes, dim=-1, eps=1e-4) * self.log_scale.exp()


class FixedCosineHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.classes = nn.Parameter(torch.randn(3, 5))
        self.register_parameter("log_scale", nn.Parameter(torch.tensor(1.0)))

    def forward(self, x):
        return F.cosine_similarity(x[:, None], self.classes, dim=-1, eps=1e-4) * self.log_scale.exp()


def buggy():
    return BuggyCosineHead(), (torch.randn(4, 5),)


def fixed():
    return FixedCosineHead(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    known = {id(p) for p in model.parameters()}
    todo = [model(*args).grad_fn]
    while todo:
        node = todo.pop()
        if hasattr(node, "variable"):
            assert id(node.variable) in known, "a trainable tensor is hidden from the optimiser"
        todo += [child for child, _ in node.next_functions if child is not None]
