"""The causal mask is cached for the first length seen, so another length raises afterwards."""

import copy

import torch
from torch import nn

KIND = "state"


class CausalMixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.query = nn.Linear(4, 4)
        self.register_buffer("future", None, persistent=False)


class BuggyCausalMixer(CausalMixer):
    def forward(self, x):
        n = x.shape[1]
        if self.future is None:  # BUG
            with torch.inference_mode(False):
                self.future = torch.ones(n, n, dtype=torch.bool, device=x.device).triu(1)
        scores = (self.query(x) @ x.mT).masked_fill(self.future, float("-inf"))
        return scores.softmax(dim=-1) @ x


class FixedCausalMixer(CausalMixer):
    def forward(self, x):
        n = x.shape[1]
        if self.future is None or len(self.future) != n:
            with torch.inference_mode(False):
                self.future = torch.ones(n, n, dtype=torch.bool, device=x.device).triu(1)
        scores = (self.query(x) @ x.mT).masked_fill(self.future, float("-inf"))
        return scores.softmax(dim=-1) @ x


def buggy():
    return BuggyCausalMixer(), (torch.randn(3, 5, 4),)


def fixed():
    return FixedCausalMixer(), (torch.randn(3, 5, 4),)


def demonstrate(factory):
    model, (x,) = factory()
    unused = copy.deepcopy(model)
    model(x[:, :3])
    torch.testing.assert_close(model(x), unused(x))
