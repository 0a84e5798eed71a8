"""Correct: the input is a dict, and the output is (member, batch, feature)."""

import torch
from torch import nn

KIND = "none"


class Ensemble(nn.Module):
    def __init__(self):
        super().__init__()
        self.shop = nn.Embedding(6, 5)
        self.members = nn.Parameter(torch.randn(4, 5, 2) * 0.3)

    def forward(self, batch):
        return (batch["dense"] + self.shop(batch["shop"])).tanh() @ self.members


def fixed():
    return Ensemble(), ({"dense": torch.randn(4, 5), "shop": torch.randint(0, 6, (4,))},)
