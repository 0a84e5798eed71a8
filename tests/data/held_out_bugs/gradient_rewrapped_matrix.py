"""The rotation matrix is assembled with torch.tensor, which cuts the angle out of the graph."""

import torch
from torch import nn

KIND = "gradient"


class LearnedRotation(nn.Module):
    def __init__(self):
        super().__init__()
        self.angle = nn.Parameter(torch.tensor(0.4))
        self.head = nn.Linear(10, 2)


class BuggyLearnedRotation(LearnedRotation):
    def forward(self, points):
        cos, sin = self.angle.cos(), self.angle.sin()
        turn = torch.tensor([[cos, -sin], [sin, cos]], dtype=cos.dtype, device=cos.device)  # BUG
        return self.head((points @ turn).flatten(1))


class FixedLearnedRotation(LearnedRotation):
    def forward(self, points):
        cos, sin = self.angle.cos(), self.angle.sin()
        turn = torch.stack([cos, -sin, sin, cos]).view(2, 2)
        return self.head((points @ turn).flatten(1))


def buggy():
    return BuggyLearnedRotation(), (torch.randn(4, 5, 2),)


def fixed():
    return FixedLearnedRotation(), (torch.randn(4, 5, 2),)


def demonstrate(factory):
    model, args = factory()
    model(*args).sum().backward()
    for name, p in model.named_parameters():
        assert p.grad is not None and p.grad.isfinite().all(), name
