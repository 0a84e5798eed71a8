"""Correct: experts that receive no sample in a batch get no gradient from it."""

import torch
from torch import nn

KIND = "none"


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.router = nn.Linear(4, 6)
        self.experts = nn.ModuleList(nn.Linear(4, 4) for _ in range(6))

    def forward(self, x):
        weight, choice = self.router(x).softmax(dim=-1).max(dim=-1)
        out = torch.zeros_like(x)
        for i in choice.unique().tolist():
            rows = (choice == i).nonzero()[:, 0]
            out[rows] = (self.experts[i](x[rows]) * weight[rows, None]).to(out.dtype)
        return out


def fixed():
    return Experts(), (torch.randn(3, 4),)
