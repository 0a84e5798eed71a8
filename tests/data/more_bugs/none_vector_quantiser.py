"""Correct: a straight-through estimator disagrees with finite differences on purpose."""

import torch
from torch import nn

KIND = "none"


class Quantiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.codes, self.decode = nn.Linear(5, 3), nn.Embedding(8, 3), nn.Linear(3, 5)

    def forward(self, x):
        z = self.encode(x)
        index = (z[:, None] - self.codes.weight).square().sum(dim=-1).argmin(dim=-1)
        q = self.codes(index)
        loss = (q - z.detach()).square().mean(dim=1) + 0.25 * (z - q.detach()).square().mean(dim=1)
        return self.decode(z + (q - z).detach()), loss, index


def fixed():
    return Quantiser(), (torch.randn(4, 5),)
