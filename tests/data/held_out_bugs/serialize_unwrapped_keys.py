"""state_dict() returns the inner network's keys, which load_state_dict does not accept."""

import io

import torch
from torch import nn

KIND = "serialize"


class LogitWrapper(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(5, 7), nn.ELU(), nn.Linear(7, 3))

    def forward(self, x):
        return self.net(x).log_softmax(dim=-1)


class BuggyLogitWrapper(LogitWrapper):
    def state_dict(self, *args, **kwargs):  # BUG
        return self.net.state_dict(*args, **kwargs)


class FixedLogitWrapper(LogitWrapper):
    def inner_state_dict(self, *args, **kwargs):
        return self.net.state_dict(*args, **kwargs)


def buggy():
    return BuggyLogitWrapper(), (torch.randn(4, 5),)


def fixed():
    return FixedLogitWrapper(), (torch.randn(4, 5),)


def demonstrate(factory):
    (model, args), (fresh, _) = factory(), factory()
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    fresh.load_state_dict(torch.load(file))
    torch.testing.assert_close(fresh.eval()(*args), model.eval()(*args))
