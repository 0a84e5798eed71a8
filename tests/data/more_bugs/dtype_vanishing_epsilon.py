"""The guard 1e-9 is zero in float16, so a user without history gives NaN."""

import torch
from torch import nn

KIND = "dtype"


class BuggyHistoryPool(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(5, 4)

    def forward(self, items, present):
        weight = present[..., None].to(items.dtype)
        count = weight.sum(dim=1) + 1e-9  # BUG
        return self.head((items * weight).sum(dim=1) / count)


class FixedHistoryPool(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(5, 4)

    def forward(self, items, present):
        weight = present[..., None].to(items.dtype)
        count = weight.sum(dim=1).clamp_min(1)
        return self.head((items * weight).sum(dim=1) / count)


def buggy():
    args = (torch.randn(3, 4, 5), torch.arange(4) < torch.tensor([[4], [0], [2]]))
    return BuggyHistoryPool(), args


def fixed():
    args = (torch.randn(3, 4, 5), torch.arange(4) < torch.tensor([[4], [0], [2]]))
    return FixedHistoryPool(), args


def demonstrate(factory):
    for dtype in (torch.float16, torch.bfloat16):
        model, args = factory()
        expected = model.eval()(*args)
        out = model.to(dtype)(*[a.to(dtype) if a.is_floating_point() else a for a in args])
        assert (out.float() - expected).norm() < 0.05 * expected.norm(), dtype
