"""Correct: the output compares every image with every caption, so it is batch by batch."""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "none"


class DualEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.image, self.text = nn.Linear(6, 4), nn.Embedding(10, 4)
        self.log_scale = nn.Parameter(torch.tensor(1.0))

    def forward(self, image, tokens):
        left = F.normalize(self.image(image), dim=-1, eps=1e-4)
        right = F.normalize(self.text(tokens).mean(dim=1), dim=-1, eps=1e-4)
        return self.log_scale.exp() * (left @ right.T)


def fixed():
    return DualEncoder(), (torch.randn(4, 6), torch.randint(0, 10, (4, 5)))
