"""The learned observation mean is a non-persistent buffer, so a checkpoint loses it."""

import torch
from torch import nn

KIND = "serialize"


class CentredPolicy(nn.Module):
    def forward(self, x):
        if self.training:
            self.centre.mul_(0.9).add_(x.detach().mean(dim=0), alpha=0.1)
        return self.policy(x - self.centre).tanh()


class BuggyCentredPolicy(CentredPolicy):
    def __init__(self):
        super().__init__()
        self.policy = nn.Linear(5, 3)
        self.register_buffer("centre", torch.zeros(5), persistent=False)  # BUG


class FixedCentredPolicy(CentredPolicy):
    def __init__(self):
        super().__init__()
        self.policy = nn.Linear(5, 3)
        self.register_buffer("centre", torch.zeros(5))


def buggy():
    return BuggyCentredPolicy(), (torch.randn(4, 5) + 2,)


def fixed():
    return FixedCentredPolicy(), (torch.randn(4, 5) + 2,)


def demonstrate(factory):
    (model, args), (fresh, _) = factory(), factory()
    model(*args)
    fresh.load_state_dict(model.state_dict())
    torch.testing.assert_close(fresh.eval()(*args), model.eval()(*args))
