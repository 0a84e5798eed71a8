"""After a clean pass the encoder is put in training mode whatever mode it was in."""

import torch
from torch import nn

KIND = "state"


class BuggyConsistency(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(5, 8), nn.Dropout(0.2), nn.Linear(8, 3))

    def forward(self, x):
        noisy = self.encoder(x)
        self.encoder.eval()
        clean = self.encoder(x)
        self.encoder.train()  # BUG
        return torch.stack([noisy, clean], dim=1)


class FixedConsistency(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(5, 8), nn.Dropout(0.2), nn.Linear(8, 3))

    def forward(self, x):
        noisy = self.encoder(x)
        was_training = self.encoder.training
        self.encoder.eval()
        clean = self.encoder(x)
        self.encoder.train(was_training)
        return torch.stack([noisy, clean], dim=1)


def buggy():
    return BuggyConsistency(), (torch.randn(4, 5),)


def fixed():
    return FixedConsistency(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    model.eval()(*args)
    assert not any(m.training for m in model.modules())
