"""Rounding has zero gradient, so the encoder never learns."""

import copy

import torch
from torch import nn

KIND = "gradient"


class BuggyCodec(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.decode = nn.Linear(5, 3), nn.Linear(3, 5)

    def forward(self, x):
        code = 4 * self.encode(x)
        code = code.round()  # BUG
        return self.decode(code / 4)


class FixedCodec(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.decode = nn.Linear(5, 3), nn.Linear(3, 5)

    def forward(self, x):
        code = 4 * self.encode(x)
        code = code + (code.round() - code).detach()
        return self.decode(code / 4)


def buggy():
    return BuggyCodec(), (torch.randn(4, 5),)


def fixed():
    return FixedCodec(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    before = copy.deepcopy(model.state_dict())
    optimiser = torch.optim.SGD(model.parameters(), lr=0.05)
    for _ in range(3):
        optimiser.zero_grad()
        (model(*args) - 1).square().mean().backward()
        optimiser.step()
    for name, p in model.named_parameters():
        assert not torch.equal(p, before[name]), name
