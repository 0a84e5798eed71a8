"""The frozen target network aliases the online weights and moves with every optimiser step."""

import torch
from torch import nn

KIND = "sharing"


class DoubleQ(nn.Module):
    def forward(self, x):
        return self.online(x) - 0.9 * self.target(x).amax(dim=1, keepdim=True)


class BuggyDoubleQ(DoubleQ):
    def __init__(self):
        super().__init__()
        self.online = nn.Linear(5, 3)
        self.target = nn.Linear(5, 3).requires_grad_(False)
        for target, online in zip(self.target.parameters(), self.online.parameters()):
            target.data = online.data  # BUG


class FixedDoubleQ(DoubleQ):
    def __init__(self):
        super().__init__()
        self.online = nn.Linear(5, 3)
        self.target = nn.Linear(5, 3).requires_grad_(False)
        for target, online in zip(self.target.parameters(), self.online.parameters()):
            target.data.copy_(online.data)


def buggy():
    return BuggyDoubleQ(), (torch.randn(4, 5),)


def fixed():
    return FixedDoubleQ(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    frozen = [(p, p.clone()) for p in model.parameters() if not p.requires_grad]
    model(*args).square().sum().backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    for p, before in frozen:
        torch.testing.assert_close(p, before)
