"""Correct: a table is cached in a plain attribute, and rebuilt when length, dtype or device changes."""

import torch
from torch import nn

KIND = "none"


class DistanceBias(nn.Module):
    def __init__(self):
        super().__init__()
        self.query = nn.Linear(4, 4)
        self.table = None

    def bias(self, like):
        n, table = like.shape[1], self.table
        if table is None or (len(table), table.dtype, table.device) != (n, like.dtype, like.device):
            with torch.inference_mode(False):
                steps = torch.arange(n, device=like.device)
                self.table = -(steps[:, None] - steps).abs().to(like.dtype) / 4
        return self.table

    def forward(self, x):
        scores = self.query(x) @ x.mT / 2
        return (scores + self.bias(scores)).softmax(dim=-1) @ x


def fixed():
    return DistanceBias(), (torch.randn(3, 5, 4),)
