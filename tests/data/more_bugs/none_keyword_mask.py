"""Correct: the mask and a Python number are keyword-only arguments."""

import torch
from torch import nn

KIND = "none"


class MaskedMean(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 3)

    def forward(self, x, *, keep, scale):
        h = self.fc(x).masked_fill(~keep[..., None], 0)
        return scale * h.sum(dim=1) / keep.sum(dim=1, keepdim=True).clamp_min(1)


def fixed():
    args = (torch.randn(3, 5, 4),)
    kwargs = {"keep": torch.arange(5) < torch.tensor([[5], [2], [3]]), "scale": 0.5}
    return MaskedMean(), args, kwargs
