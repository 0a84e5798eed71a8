"""Correct: samples are ragged runs of one flat tensor, and the table's gradient is sparse."""

import torch
from torch import nn

KIND = "none"


class Bags(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.EmbeddingBag(20, 4, mode="sum", sparse=True), nn.Linear(4, 2)

    def forward(self, ids, offsets):
        return self.head(self.table(ids, offsets))


def fixed():
    return Bags(), (torch.randint(0, 20, (9,)), torch.tensor([0, 2, 6]))
