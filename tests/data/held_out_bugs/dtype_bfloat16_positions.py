"""Positions are counted in the activations' dtype, and bfloat16 cannot tell them apart past 256."""

import torch
from torch import nn

KIND = "dtype"


class LongPositions(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(4, 4)


class BuggyLongPositions(LongPositions):
    def forward(self, x):
        dtype = x.dtype  # BUG
        position = torch.arange(x.shape[1], device=x.device, dtype=dtype)
        angle = torch.stack([position, position / 32], dim=-1)
        return self.mix(x) + torch.cat([angle.sin(), angle.cos()], dim=-1).to(x.dtype)


class FixedLongPositions(LongPositions):
    def forward(self, x):
        dtype = torch.promote_types(x.dtype, torch.float32)
        position = torch.arange(x.shape[1], device=x.device, dtype=dtype)
        angle = torch.stack([position, position / 32], dim=-1)
        return self.mix(x) + torch.cat([angle.sin(), angle.cos()], dim=-1).to(x.dtype)


def buggy():
    return BuggyLongPositions(), (torch.randn(3, 600, 4),)


def fixed():
    return FixedLongPositions(), (torch.randn(3, 600, 4),)


def demonstrate(factory):
    model, (x,) = factory()
    expected = model(x)
    actual = model.bfloat16()(x.bfloat16()).float()
    torch.testing.assert_close(actual, expected, atol=0.1, rtol=0.05)
