"""After its clean pass forward calls train() on the encoder, even if the model was in eval mode."""

import torch
from torch import nn

KIND = "state"


class ConsistencyNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(5, 12), nn.Tanh(), nn.Dropout(0.3))
        self.head = nn.Linear(24, 2)


class BuggyConsistencyNet(ConsistencyNet):
    def forward(self, x):
        noisy = self.encoder(x)
        clean = self.encoder.eval()(x)
        self.encoder.train()  # BUG
        return self.head(torch.cat([noisy, clean], dim=1))


class FixedConsistencyNet(ConsistencyNet):
    def forward(self, x):
        noisy = self.encoder(x)
        was_training = self.encoder.training
        clean = self.encoder.eval()(x)
        self.encoder.train(was_training)
        return self.head(torch.cat([noisy, clean], dim=1))


def buggy():
    return BuggyConsistencyNet(), (torch.randn(4, 5),)


def fixed():
    return FixedConsistencyNet(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    model.eval()(*args)
    assert not any(module.training for module in model.modules())
