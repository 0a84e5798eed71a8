"""The learnable pooling exponent is registered as a buffer, so no optimiser updates it."""

import math

import torch
import torch.nn.functional as F
from torch import nn

KIND = "registration"


class GeMPool(nn.Module):
    def forward(self, x):
        logs = (F.softplus(x) + 0.01).log() * self.power
        return self.head(((logs.logsumexp(dim=-1) - math.log(x.shape[-1])) / self.power).exp())


class BuggyGeMPool(GeMPool):
    def __init__(self):
        super().__init__()
        self.register_buffer("power", torch.tensor([3.0], requires_grad=True))  # BUG
        self.head = nn.Linear(4, 2)


class FixedGeMPool(GeMPool):
    def __init__(self):
        super().__init__()
        self.register_parameter("power", nn.Parameter(torch.tensor([3.0])))
        self.head = nn.Linear(4, 2)


def buggy():
    return BuggyGeMPool(), (torch.randn(3, 4, 7),)


def fixed():
    return FixedGeMPool(), (torch.randn(3, 4, 7),)


def demonstrate(factory):
    model, args = factory()
    known = {id(p) for p in model.parameters()}
    pending = [model(*args).grad_fn]
    while pending:
        node = pending.pop()
        if hasattr(node, "variable"):
            assert id(node.variable) in known, "a trainable tensor is not in parameters()"
        pending += [child for child, _ in node.next_functions if child is not None]
