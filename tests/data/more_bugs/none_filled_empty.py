"""Correct: every element of each torch.empty is written before it is read."""

import torch
from torch import nn

KIND = "none"


class Interleaver(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.empty(4, 4))
        nn.init.orthogonal_(self.weight)

    def forward(self, x):
        out = x.new_empty(len(x), 2 * x.shape[1], 4)
        out[:, 0::2] = x
        out[:, 1::2] = x @ self.weight
        return out


def fixed():
    return Interleaver(), (torch.randn(3, 5, 4),)
