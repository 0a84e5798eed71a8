"""Correct: the gradient from the domain head is negated on purpose."""

import torch
from torch import nn

KIND = "none"


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)

    @staticmethod
    def backward(ctx, grad):
        return -grad


class DomainAdapter(nn.Module):
    def __init__(self):
        super().__init__()
        self.features, self.label, self.domain = nn.Linear(5, 6), nn.Linear(6, 3), nn.Linear(6, 1)

    def forward(self, x):
        h = self.features(x).tanh()
        return self.label(h), self.domain(Reverse.apply(h))


def fixed():
    return DomainAdapter(), (torch.randn(4, 5),)
