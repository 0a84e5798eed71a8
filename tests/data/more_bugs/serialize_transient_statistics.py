"""Observation statistics are left out of the checkpoint, so a reloaded policy acts differently."""

import io

import torch
from torch import nn

KIND = "serialize"


class BuggyPolicy(nn.Module):
    def __init__(self):
        super().__init__()
        self.actor = nn.Linear(5, 2)
        self.register_buffer("centre", torch.zeros(5), persistent=False)  # BUG

    def forward(self, obs):
        if self.training:
            self.centre.lerp_(obs.detach().mean(dim=0).to(self.centre.dtype), 0.1)
        return self.actor(obs - self.centre).tanh()


class FixedPolicy(nn.Module):
    def __init__(self):
        super().__init__()
        self.actor = nn.Linear(5, 2)
        self.register_buffer("centre", torch.zeros(5))

    def forward(self, obs):
        if self.training:
            self.centre.lerp_(obs.detach().mean(dim=0).to(self.centre.dtype), 0.1)
        return self.actor(obs - self.centre).tanh()


def buggy():
    return BuggyPolicy(), (torch.randn(4, 5) + 3,)


def fixed():
    return FixedPolicy(), (torch.randn(4, 5) + 3,)


def demonstrate(factory):
    (model, args), (fresh, _) = factory(), factory()
    for _ in range(3):
        model(*args)
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    fresh.load_state_dict(torch.load(file))
    torch.testing.assert_close(fresh.eval()(*args), model.eval()(*args))
