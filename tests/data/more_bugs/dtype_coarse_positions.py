"""Positions are cast to the model's dtype, and bfloat16 cannot tell neighbours apart beyond 256."""

import torch
from torch import nn

KIND = "dtype"


class BuggyPhaseEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 6)

    def forward(self, x, position):
        dtype = x.dtype  # BUG
        angle = position.to(dtype)[:, None] * 0.5 ** torch.arange(2, device=x.device, dtype=dtype)
        return self.head(x + torch.cat([angle.sin(), angle.cos()], dim=1).to(x.dtype))


class FixedPhaseEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 6)

    def forward(self, x, position):
        dtype = torch.promote_types(x.dtype, torch.float32)
        angle = position.to(dtype)[:, None] * 0.5 ** torch.arange(2, device=x.device, dtype=dtype)
        return self.head(x + torch.cat([angle.sin(), angle.cos()], dim=1).to(x.dtype))


def buggy():
    return BuggyPhaseEncoder(), (torch.randn(3, 4), torch.tensor([517, 771, 1285]))


def fixed():
    return FixedPhaseEncoder(), (torch.randn(3, 4), torch.tensor([517, 771, 1285]))


def demonstrate(factory):
    for dtype in (torch.float16, torch.bfloat16):
        model, args = factory()
        expected = model.eval()(*args)
        out = model.to(dtype)(*[a.to(dtype) if a.is_floating_point() else a for a in args])
        assert (out.float() - expected).norm() < 0.05 * expected.norm(), dtype
