"""The softmax is "upcast" to float32, which silently costs a float64 model half its digits."""

import torch
from torch import nn

KIND = "dtype"


class StableAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(4, 12, bias=False)


class BuggyStableAttention(StableAttention):
    def forward(self, x):
        q, k, v = self.qkv(x).chunk(3, dim=-1)
        dtype = torch.float32  # BUG
        return (q @ k.mT / 2).softmax(dim=-1, dtype=dtype).to(v.dtype) @ v


class FixedStableAttention(StableAttention):
    def forward(self, x):
        q, k, v = self.qkv(x).chunk(3, dim=-1)
        dtype = torch.promote_types(q.dtype, torch.float32)
        return (q @ k.mT / 2).softmax(dim=-1, dtype=dtype).to(v.dtype) @ v


def buggy():
    return BuggyStableAttention(), (torch.randn(3, 4, 4),)


def fixed():
    return FixedStableAttention(), (torch.randn(3, 4, 4),)


def demonstrate(factory):
    model, (x,) = factory()
    torch.autograd.gradcheck(model.double().eval(), (x.double().requires_grad_(),))
