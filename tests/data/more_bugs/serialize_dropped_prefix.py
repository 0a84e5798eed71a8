"""An override of state_dict ignores its arguments, so the weights vanish from a parent's checkpoint."""

import logging

import torch
from torch import nn

KIND = "serialize"


class BuggyExportable(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(5, 6), nn.Tanh(), nn.Linear(6, 2))

    def state_dict(self, *args, **kwargs):
        state = super().state_dict()  # BUG
        logging.getLogger(__name__).debug("exporting %d tensors", len(state))
        return state

    def forward(self, x):
        return self.net(x)


class FixedExportable(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(5, 6), nn.Tanh(), nn.Linear(6, 2))

    def state_dict(self, *args, **kwargs):
        state = super().state_dict(*args, **kwargs)
        logging.getLogger(__name__).debug("exporting %d tensors", len(state))
        return state

    def forward(self, x):
        return self.net(x)


def buggy():
    return BuggyExportable(), (torch.randn(4, 5),)


def fixed():
    return FixedExportable(), (torch.randn(4, 5),)


def demonstrate(factory):
    (model, args), (fresh, _) = factory(), factory()
    nn.Sequential(fresh).load_state_dict(nn.Sequential(model).state_dict())
    torch.testing.assert_close(fresh.eval()(*args), model.eval()(*args))
