"""The causal mask is cached at the first length seen, so a longer sequence later raises."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

KIND = "state"


class BuggyCausalMixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(4, 12, bias=False)
        self.register_buffer("future", None, persistent=False)

    def forward(self, x):
        n = x.shape[1]
        if self.future is None:  # BUG
            self.future = torch.ones(n, n, dtype=torch.bool, device=x.device).triu(1)
        q, k, v = self.qkv(x).chunk(3, dim=-1)
        return F.scaled_dot_product_attention(q, k, v, attn_mask=~self.future[:n, :n])


class FixedCausalMixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(4, 12, bias=False)
        self.register_buffer("future", None, persistent=False)

    def forward(self, x):
        n = x.shape[1]
        if self.future is None or len(self.future) < n:
            self.future = torch.ones(n, n, dtype=torch.bool, device=x.device).triu(1)
        q, k, v = self.qkv(x).chunk(3, dim=-1)
        return F.scaled_dot_product_attention(q, k, v, attn_mask=~self.future[:n, :n])


def buggy():
    return BuggyCausalMixer(), (torch.randn(3, 6, 4),)


def fixed():
    return FixedCausalMixer(), (torch.randn(3, 6, 4),)


def demonstrate(factory):
    model, (x,) = factory()
    twin = copy.deepcopy(model.eval())
    model(x[:, :-2])
    torch.testing.assert_close(model(x), twin(x))
