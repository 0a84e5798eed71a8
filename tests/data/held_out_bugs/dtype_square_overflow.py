"""Squaring readings of a few hundred overflows float16, and the normalised features become zero."""

import torch
from torch import nn

KIND = "dtype"


class SensorRMSNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(8))
        self.head = nn.Linear(8, 3)


class BuggySensorRMSNorm(SensorRMSNorm):
    def forward(self, x):
        wide = x  # BUG
        normed = wide * torch.rsqrt(wide.square().mean(dim=-1, keepdim=True) + 1e-5)
        return self.head(normed.to(x.dtype) * self.gain)


class FixedSensorRMSNorm(SensorRMSNorm):
    def forward(self, x):
        wide = x.to(torch.promote_types(x.dtype, torch.float32))
        normed = wide * torch.rsqrt(wide.square().mean(dim=-1, keepdim=True) + 1e-5)
        return self.head(normed.to(x.dtype) * self.gain)


def buggy():
    return BuggySensorRMSNorm(), (torch.randn(4, 8) * 100 + 400,)


def fixed():
    return FixedSensorRMSNorm(), (torch.randn(4, 8) * 100 + 400,)


def demonstrate(factory):
    model, (x,) = factory()
    expected = model(x)
    torch.testing.assert_close(model.half()(x.half()).float(), expected, atol=0.02, rtol=0.02)
