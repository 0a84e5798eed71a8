"""Correct: a random Python list shapes the output, and travels in the checkpoint as extra state."""

import torch
from torch import nn

KIND = "none"


class ShuffledGroups(nn.Module):
    def __init__(self):
        super().__init__()
        self.order = torch.randperm(6, device="cpu").tolist()
        self.head = nn.Linear(6, 2)

    def get_extra_state(self):
        return list(self.order)

    def set_extra_state(self, state):
        self.order = list(state)

    def forward(self, x):
        return self.head(x[:, self.order])


def fixed():
    return ShuffledGroups(), (torch.randn(4, 6),)
