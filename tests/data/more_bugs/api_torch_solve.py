"""torch.solve has been removed."""

import torch
from torch import nn

KIND = "api"


class BuggyRidgeLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.basis = nn.Linear(4, 3)

    def forward(self, x):
        h = self.basis(x)
        wide = torch.promote_types(h.dtype, torch.float32)
        gram = (h.mT @ h).to(wide) + torch.eye(3, dtype=wide, device=x.device)
        weights, _ = torch.solve((h.mT @ x).to(wide), gram)  # BUG
        return weights.to(h.dtype)


class FixedRidgeLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.basis = nn.Linear(4, 3)

    def forward(self, x):
        h = self.basis(x)
        wide = torch.promote_types(h.dtype, torch.float32)
        gram = (h.mT @ h).to(wide) + torch.eye(3, dtype=wide, device=x.device)
        weights = torch.linalg.solve(gram, (h.mT @ x).to(wide))
        return weights.to(h.dtype)


def buggy():
    return BuggyRidgeLayer(), (torch.randn(3, 6, 4),)


def fixed():
    return FixedRidgeLayer(), (torch.randn(3, 6, 4),)


def demonstrate(factory):
    model, args = factory()
    model(*args).sum().backward()
