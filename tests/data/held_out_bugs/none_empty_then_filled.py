"""Correct: every element of each torch.empty tensor is written before it is read."""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "none"


class InterleavedGate(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.empty(3, 5))
        self.reset_parameters()

    def reset_parameters(self):
        nn.init.orthogonal_(self.weight)

    def forward(self, x):
        h = F.linear(x, self.weight)
        out = torch.empty(len(x), 6, dtype=h.dtype, device=h.device)
        out[:, 0::2] = h.sin()
        out[:, 1::2] = h.cos()
        return out


def fixed():
    return InterleavedGate(), (torch.randn(4, 5),)
