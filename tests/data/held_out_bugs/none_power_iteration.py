"""Correct: a power-iteration buffer is updated on each training call, and is left alone in eval."""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "none"


class PowerIteratedCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(5, 4)
        left = torch.linalg.svd(self.linear.weight.detach()).U[:, 0]
        self.register_buffer("left", left.clone(memory_format=torch.contiguous_format))

    def forward(self, x):
        weight = self.linear.weight
        if self.training:
            with torch.no_grad():
                step = weight @ (weight.t() @ self.left)
                self.left.copy_(step / step.norm())
        sigma = (self.left.clone() @ weight).norm()
        return F.linear(x, weight / sigma, self.linear.bias)


def fixed():
    return PowerIteratedCritic(), (torch.randn(4, 5),)
