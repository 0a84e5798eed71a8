"""The first hidden state is always float32, so the cell raises in any other precision."""

import torch
from torch import nn

KIND = "dtype"


class BuggyUnrolled(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(4, 6)
        self.head = nn.Linear(6, 2)

    def forward(self, x):
        h = torch.zeros(len(x), 6, device=x.device)  # BUG
        for frame in x.unbind(dim=1):
            h = self.cell(frame, h)
        return self.head(h)


class FixedUnrolled(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(4, 6)
        self.head = nn.Linear(6, 2)

    def forward(self, x):
        h = x.new_zeros(len(x), 6)
        for frame in x.unbind(dim=1):
            h = self.cell(frame, h)
        return self.head(h)


def buggy():
    return BuggyUnrolled(), (torch.randn(3, 5, 4),)


def fixed():
    return FixedUnrolled(), (torch.randn(3, 5, 4),)


def demonstrate(factory):
    for dtype in (torch.float32, torch.float64, torch.bfloat16, torch.float16):
        model, args = factory()
        args = [a.to(dtype) if a.is_floating_point() else a for a in args]
        assert model.to(dtype)(*args).dtype == dtype
