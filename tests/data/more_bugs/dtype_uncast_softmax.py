"""Attention weights are computed in float32 and never cast back, so other precisions raise."""

import torch
from torch import nn

KIND = "dtype"


class BuggyStableAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(4, 12, bias=False)

    def forward(self, x):
        q, k, v = self.qkv(x).chunk(3, dim=-1)
        weights = (q @ k.mT / 2).softmax(dim=-1, dtype=torch.float32)  # BUG
        return weights @ v


class FixedStableAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(4, 12, bias=False)

    def forward(self, x):
        q, k, v = self.qkv(x).chunk(3, dim=-1)
        wide = torch.promote_types(v.dtype, torch.float32)
        weights = (q @ k.mT / 2).softmax(dim=-1, dtype=wide).to(v.dtype)
        return weights @ v


def buggy():
    return BuggyStableAttention(), (torch.randn(3, 5, 4),)


def fixed():
    return FixedStableAttention(), (torch.randn(3, 5, 4),)


def demonstrate(factory):
    for dtype in (torch.float32, torch.float64, torch.bfloat16, torch.float16):
        model, args = factory()
        args = [a.to(dtype) if a.is_floating_point() else a for a in args]
        assert model.to(dtype)(*args).dtype == dtype
