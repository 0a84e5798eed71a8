"""A class attribute is registered as a buffer, so all models update the same class prior."""

import copy

import torch
from torch import nn

KIND = "sharing"


class BuggyPriorAdjusted(nn.Module):
    UNIFORM = (1 / 3, 1 / 3, 1 / 3)
    START = torch.tensor(UNIFORM)  # BUG

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(5, 3)
        self.register_buffer("prior", self.START)  # BUG

    def forward(self, x):
        logits = self.head(x)
        if self.training:
            self.prior.mul_(0.9).add_(logits.detach().softmax(dim=1).mean(dim=0), alpha=0.1)
        return logits - self.prior.log()


class FixedPriorAdjusted(nn.Module):
    UNIFORM = (1 / 3, 1 / 3, 1 / 3)

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(5, 3)
        self.register_buffer("prior", torch.tensor(self.UNIFORM))

    def forward(self, x):
        logits = self.head(x)
        if self.training:
            self.prior.mul_(0.9).add_(logits.detach().softmax(dim=1).mean(dim=0), alpha=0.1)
        return logits - self.prior.log()


def buggy():
    return BuggyPriorAdjusted(), (torch.randn(4, 5),)


def fixed():
    return FixedPriorAdjusted(), (torch.randn(4, 5),)


def demonstrate(factory):
    (model, args), (other, _) = factory(), factory()
    before = copy.deepcopy(other.state_dict())
    model(*args).square().mean().backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    torch.testing.assert_close(other.state_dict(), before)
