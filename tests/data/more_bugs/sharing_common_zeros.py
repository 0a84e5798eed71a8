"""Two Parameters are made from one tensor of zeros, so they can never differ."""

import torch
from torch import nn

KIND = "sharing"


class BuggyGaussianPrior(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Linear(5, 3)
        zeros = torch.zeros(3)
        self.mean = nn.Parameter(zeros)
        self.log_std = nn.Parameter(zeros)  # BUG

    def forward(self, x):
        return (self.encode(x) - self.mean) * (-self.log_std).exp()


class FixedGaussianPrior(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Linear(5, 3)
        zeros = torch.zeros(3)
        self.mean = nn.Parameter(zeros)
        self.log_std = nn.Parameter(zeros.clone())

    def forward(self, x):
        return (self.encode(x) - self.mean) * (-self.log_std).exp()


def buggy():
    return BuggyGaussianPrior(), (torch.randn(4, 5),)


def fixed():
    return FixedGaussianPrior(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, _ = factory()
    state = {k: torch.rand_like(v) for k, v in model.state_dict().items()}
    model.load_state_dict(state)
    torch.testing.assert_close(dict(model.state_dict()), state)
