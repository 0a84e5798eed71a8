"""deepcopy raises because the noise schedule is a live generator."""

import copy

import torch
from torch import nn

KIND = "clone"


class BuggyDenoiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(5, 8), nn.SiLU(), nn.Linear(8, 5))
        self.levels = (0.1 * 0.99**i for i in range(10**9))  # BUG

    def forward(self, x):
        if self.training:
            x = x + next(self.levels) * torch.randn_like(x)  # BUG
        return self.net(x)


class FixedDenoiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(5, 8), nn.SiLU(), nn.Linear(8, 5))
        self.register_buffer("step", torch.tensor(0))

    def forward(self, x):
        if self.training:
            x = x + 0.1 * 0.99 ** int(self.step) * torch.randn_like(x)
            self.step += 1
        return self.net(x)


def buggy():
    return BuggyDenoiser(), (torch.randn(4, 5),)


def fixed():
    return FixedDenoiser(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    model.eval()
    torch.testing.assert_close(copy.deepcopy(model)(*args), model(*args))
