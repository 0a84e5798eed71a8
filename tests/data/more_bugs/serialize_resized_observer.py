"""A range observer changes shape on first use, so a new model rejects the checkpoint."""

import io

import torch
from torch import nn

KIND = "serialize"


class BuggyObserved(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(5, 3)
        self.register_buffer("peak", torch.ones(1))  # BUG

    def forward(self, x):
        if self.training:
            self.peak = torch.maximum(self.peak, x.detach().abs().amax(dim=0))
        return self.fc(x / self.peak)


class FixedObserved(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(5, 3)
        self.register_buffer("peak", torch.ones(5))

    def forward(self, x):
        if self.training:
            self.peak = torch.maximum(self.peak, x.detach().abs().amax(dim=0))
        return self.fc(x / self.peak)


def buggy():
    return BuggyObserved(), (torch.randn(4, 5),)


def fixed():
    return FixedObserved(), (torch.randn(4, 5),)


def demonstrate(factory):
    (model, args), (fresh, _) = factory(), factory()
    for _ in range(3):
        model(*args)
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    fresh.load_state_dict(torch.load(file))
    torch.testing.assert_close(fresh.eval()(*args), model.eval()(*args))
