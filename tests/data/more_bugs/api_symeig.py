"""torch.symeig has been removed."""

import torch
from torch import nn

KIND = "api"


class BuggySpectrumPool(nn.Module):
    def __init__(self):
        super().__init__()
        self.reduce, self.head = nn.Linear(4, 3), nn.Linear(3, 2)

    def forward(self, x):
        h = self.reduce(x)
        moment = (h.mT @ h / h.shape[1]).to(torch.promote_types(h.dtype, torch.float32))
        values, _ = torch.symeig(moment, eigenvectors=True)  # BUG
        return self.head(values.to(h.dtype))


class FixedSpectrumPool(nn.Module):
    def __init__(self):
        super().__init__()
        self.reduce, self.head = nn.Linear(4, 3), nn.Linear(3, 2)

    def forward(self, x):
        h = self.reduce(x)
        moment = (h.mT @ h / h.shape[1]).to(torch.promote_types(h.dtype, torch.float32))
        values = torch.linalg.eigvalsh(moment)
        return self.head(values.to(h.dtype))


def buggy():
    return BuggySpectrumPool(), (torch.randn(3, 8, 4),)


def fixed():
    return FixedSpectrumPool(), (torch.randn(3, 8, 4),)


def demonstrate(factory):
    model, args = factory()
    model(*args).sum().backward()
