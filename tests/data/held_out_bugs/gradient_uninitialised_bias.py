"""The bias is allocated with torch.empty and never initialised."""

import torch
from torch import nn

KIND = "gradient"


class GraphConvolution(nn.Module):
    def forward(self, nodes):
        return ((nodes + nodes.mean(dim=1, keepdim=True)) @ self.weight + self.bias).tanh()


class BuggyGraphConvolution(GraphConvolution):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.empty(5, 6))
        self.bias = nn.Parameter(torch.empty(6))  # BUG
        nn.init.xavier_uniform_(self.weight)


class FixedGraphConvolution(GraphConvolution):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.empty(5, 6))
        self.bias = nn.Parameter(torch.zeros(6))
        nn.init.xavier_uniform_(self.weight)


def buggy():
    return BuggyGraphConvolution(), (torch.randn(3, 4, 5),)


def fixed():
    return FixedGraphConvolution(), (torch.randn(3, 4, 5),)


def demonstrate(factory):
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True)  # fills new memory with NaN
    try:
        model, args = factory()
        assert model(*args).isfinite().all()
    finally:
        torch.use_deterministic_algorithms(before)
