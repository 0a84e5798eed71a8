"""The output centre keeps moving in eval mode, so validation changes the model."""

import copy

import torch
from torch import nn

KIND = "state"


class CentredProjection(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(5, 4)
        self.register_buffer("centre", torch.zeros(4))


class BuggyCentredProjection(CentredProjection):
    def forward(self, x):
        h = self.project(x)
        out = h - self.centre
        self.centre.mul_(0.9).add_(h.detach().mean(dim=0), alpha=0.1)  # BUG
        return out


class FixedCentredProjection(CentredProjection):
    def forward(self, x):
        h = self.project(x)
        out = h - self.centre
        if self.training:
            self.centre.mul_(0.9).add_(h.detach().mean(dim=0), alpha=0.1)
        return out


def buggy():
    return BuggyCentredProjection(), (torch.randn(4, 5),)


def fixed():
    return FixedCentredProjection(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    before = copy.deepcopy(model.eval().state_dict())
    model(*args)
    torch.testing.assert_close(model.state_dict(), before)
