"""Correct: the latent is sampled in training mode and is the mean in eval mode."""

import torch
from torch import nn

KIND = "none"


class VariationalEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.moments = nn.Linear(5, 6)
        self.decode = nn.Linear(3, 5)

    def forward(self, x):
        mean, log_var = self.moments(x).chunk(2, dim=-1)
        z = mean + torch.randn_like(mean) * (log_var / 2).exp() if self.training else mean
        divergence = (mean.square() + log_var.exp() - 1 - log_var).sum(dim=-1) / 2
        return self.decode(z), divergence


def fixed():
    return VariationalEncoder(), (torch.randn(4, 5),)
