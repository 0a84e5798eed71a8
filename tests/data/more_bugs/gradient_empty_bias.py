"""reset_parameters forgets the bias, which keeps whatever was in memory."""

import torch
from torch import nn

KIND = "gradient"


class BuggyDense(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.empty(5, 3))
        self.bias = nn.Parameter(torch.empty(3))  # BUG
        self.reset_parameters()

    def reset_parameters(self):
        nn.init.xavier_uniform_(self.weight)

    def forward(self, x):
        return x @ self.weight + self.bias


class FixedDense(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.empty(5, 3))
        self.bias = nn.Parameter(torch.empty(3))
        self.reset_parameters()

    def reset_parameters(self):
        nn.init.xavier_uniform_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, x):
        return x @ self.weight + self.bias


def buggy():
    return BuggyDense(), (torch.randn(4, 5),)


def fixed():
    return FixedDense(), (torch.randn(4, 5),)


def demonstrate(factory):
    previous = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True)  # fills uninitialised memory with NaN
    try:
        model, args = factory()
        assert model(*args).isfinite().all()
    finally:
        torch.use_deterministic_algorithms(previous)
