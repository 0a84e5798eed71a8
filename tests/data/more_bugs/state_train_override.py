"""An override of train() drops its argument, so eval() leaves dropout on."""

import torch
from torch import nn

KIND = "state"


class BuggyFineTuner(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.norm = nn.Linear(5, 16), nn.BatchNorm1d(16)
        self.drop, self.head = nn.Dropout(0.3), nn.Linear(16, 2)
        self.norm.eval()

    def train(self, mode=True):
        super().train()  # BUG
        self.norm.eval()
        return self

    def forward(self, x):
        return self.head(self.drop(self.norm(self.fc(x))))


class FixedFineTuner(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.norm = nn.Linear(5, 16), nn.BatchNorm1d(16)
        self.drop, self.head = nn.Dropout(0.3), nn.Linear(16, 2)
        self.norm.eval()

    def train(self, mode=True):
        super().train(mode)
        self.norm.eval()
        return self

    def forward(self, x):
        return self.head(self.drop(self.norm(self.fc(x))))


def buggy():
    return BuggyFineTuner(), (torch.randn(4, 5),)


def fixed():
    return FixedFineTuner(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    model.eval()
    torch.testing.assert_close(model(*args), model(*args))
