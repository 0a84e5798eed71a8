"""A checkpoint loaded after eval() is ignored: the merged weight was computed before it."""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "serialize"


class LowRankLinear(nn.Module):
    def merge(self):
        return self.base.weight + self.up @ self.down


class BuggyLowRankLinear(LowRankLinear):
    def __init__(self):
        super().__init__()
        self.base = nn.Linear(6, 4)
        self.down = nn.Parameter(torch.randn(2, 6) * 0.3)
        self.up = nn.Parameter(torch.randn(4, 2) * 0.3)
        self.register_buffer("merged", None, persistent=False)

    def train(self, mode=True):
        self.merged = None if mode else self.merge().detach()  # BUG
        return super().train(mode)

    def forward(self, x):
        return F.linear(x, self.merge() if self.training else self.merged, self.base.bias)  # BUG


class FixedLowRankLinear(LowRankLinear):
    def __init__(self):
        super().__init__()
        self.base = nn.Linear(6, 4)
        self.down = nn.Parameter(torch.randn(2, 6) * 0.3)
        self.up = nn.Parameter(torch.randn(4, 2) * 0.3)

    def forward(self, x):
        return F.linear(x, self.merge(), self.base.bias)


def buggy():
    return BuggyLowRankLinear(), (torch.randn(4, 6),)


def fixed():
    return FixedLowRankLinear(), (torch.randn(4, 6),)


def demonstrate(factory):
    (model, args), (fresh, _) = factory(), factory()
    fresh.eval().load_state_dict(model.state_dict())
    torch.testing.assert_close(fresh(*args), model.eval()(*args))
