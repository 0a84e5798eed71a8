"""Correct: a VAE samples in both modes, and its KL term is one number for the batch."""

import torch
from torch import nn

KIND = "none"


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.decode = nn.Linear(6, 4), nn.Linear(2, 6)

    def forward(self, x):
        mean, log_var = self.encode(x).chunk(2, dim=-1)
        z = mean + torch.randn_like(mean) * (0.5 * log_var).exp()
        return self.decode(z), 0.5 * (mean.square() + log_var.exp() - log_var - 1).mean()


def fixed():
    return VAE(), (torch.randn(4, 6),)
