"""Correct: half-precision activations are normalised in float32 and cast back."""

import torch
from torch import nn

KIND = "none"


class PreciseNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = nn.Linear(6, 8)
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        h = self.hidden(x)
        wide = h.float() if h.dtype in (torch.float16, torch.bfloat16) else h
        wide = wide * torch.rsqrt(wide.square().mean(dim=-1, keepdim=True) + 1e-12)
        return self.head(wide.to(h.dtype))


def fixed():
    return PreciseNorm(), (torch.randn(4, 6),)
