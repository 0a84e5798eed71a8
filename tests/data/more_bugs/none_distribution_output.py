"""Correct: the output is a torch.distributions object."""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "none"


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(5, 4)

    def forward(self, x):
        mean, spread = self.fc(x).chunk(2, dim=-1)
        return torch.distributions.Normal(mean, F.softplus(spread) + 0.01, validate_args=False)


def fixed():
    return Forecaster(), (torch.randn(4, 5),)
