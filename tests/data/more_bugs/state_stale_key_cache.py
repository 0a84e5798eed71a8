"""The key cache is never cleared, so each request attends to the ones before it."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

KIND = "state"


class BuggyCachedAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.memory = nn.Linear(4, 4), nn.Linear(4, 4)
        self.past = None  # BUG

    def forward(self, x):  # BUG
        memory = self.memory(x)
        if not self.training:  # BUG
            if self.past is not None and len(self.past) == len(x):  # BUG
                memory = torch.cat([self.past, memory], dim=1)  # BUG
            self.past = memory.detach()  # BUG
        return F.scaled_dot_product_attention(self.query(x), memory, memory)


class FixedCachedAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.memory = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x, past=None):
        memory = self.memory(x)
        if past is not None:
            memory = torch.cat([past, memory], dim=1)
        return F.scaled_dot_product_attention(self.query(x), memory, memory)


def buggy():
    return BuggyCachedAttention(), (torch.randn(3, 5, 4),)


def fixed():
    return FixedCachedAttention(), (torch.randn(3, 5, 4),)


def demonstrate(factory):
    model, (x,) = factory()
    twin = copy.deepcopy(model.eval())
    model(x[:, :-2])
    torch.testing.assert_close(model(x), twin(x))
