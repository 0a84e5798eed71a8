"""Prototype norms are computed once in the constructor and do not follow loaded prototypes."""

import io

import torch
from torch import nn

KIND = "serialize"


class BuggyPrototypes(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Linear(5, 4)
        self.register_buffer("prototypes", torch.randn(3, 4))
        self.register_buffer("norms", self.prototypes.square().sum(dim=1), persistent=False)  # BUG

    def forward(self, x):
        return 2 * self.encode(x) @ self.prototypes.T - self.norms  # BUG


class FixedPrototypes(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Linear(5, 4)
        self.register_buffer("prototypes", torch.randn(3, 4))

    def forward(self, x):
        return 2 * self.encode(x) @ self.prototypes.T - self.prototypes.square().sum(dim=1)


def buggy():
    return BuggyPrototypes(), (torch.randn(4, 5),)


def fixed():
    return FixedPrototypes(), (torch.randn(4, 5),)


def demonstrate(factory):
    (model, args), (fresh, _) = factory(), factory()
    for _ in range(3):
        model(*args)
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    fresh.load_state_dict(torch.load(file))
    torch.testing.assert_close(fresh.eval()(*args), model.eval()(*args))
