"""Squares of large activations overflow in float16, and the norm silently returns zeros."""

import torch
from torch import nn

KIND = "dtype"


class BuggyRMSHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(8))
        self.head = nn.Linear(8, 4)

    def forward(self, x):
        h = x * torch.rsqrt(x.square().mean(dim=-1, keepdim=True) + 1e-6)  # BUG
        return self.head(h * self.gain)


class FixedRMSHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(8))
        self.head = nn.Linear(8, 4)

    def forward(self, x):
        wide = x.to(torch.promote_types(x.dtype, torch.float32))
        h = (wide * torch.rsqrt(wide.square().mean(dim=-1, keepdim=True) + 1e-6)).to(x.dtype)
        return self.head(h * self.gain)


def buggy():
    return BuggyRMSHead(), (torch.randn(4, 8) * 400,)


def fixed():
    return FixedRMSHead(), (torch.randn(4, 8) * 400,)


def demonstrate(factory):
    for dtype in (torch.float16, torch.bfloat16):
        model, args = factory()
        expected = model.eval()(*args)
        out = model.to(dtype)(*[a.to(dtype) if a.is_floating_point() else a for a in args])
        assert (out.float() - expected).norm() < 0.05 * expected.norm(), dtype
