"""torch.tensor copies the entries of the rotation, so the angle gets no gradient."""

import torch
from torch import nn

KIND = "gradient"


class BuggyAligner(nn.Module):
    def __init__(self):
        super().__init__()
        self.angle = nn.Parameter(torch.tensor(0.3))
        self.head = nn.Linear(2, 3)

    def forward(self, points):
        c, s = self.angle.cos(), self.angle.sin()
        rotation = torch.tensor([[c, -s], [s, c]], dtype=points.dtype, device=points.device)  # BUG
        return self.head(points @ rotation)


class FixedAligner(nn.Module):
    def __init__(self):
        super().__init__()
        self.angle = nn.Parameter(torch.tensor(0.3))
        self.head = nn.Linear(2, 3)

    def forward(self, points):
        c, s = self.angle.cos(), self.angle.sin()
        rotation = torch.stack([c, -s, s, c]).view(2, 2)
        return self.head(points @ rotation)


def buggy():
    return BuggyAligner(), (torch.randn(3, 6, 2),)


def fixed():
    return FixedAligner(), (torch.randn(3, 6, 2),)


def demonstrate(factory):
    model, args = factory()
    model(*args).square().sum().backward()
    for name, p in model.named_parameters():
        assert p.grad is not None and p.grad.isfinite().all(), name
