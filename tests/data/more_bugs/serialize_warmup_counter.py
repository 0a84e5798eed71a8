"""The fade-in position is a Python int, so a reloaded model starts fading in again."""

import io

import torch
from torch import nn

KIND = "serialize"


class BuggyFadeIn(nn.Module):
    def __init__(self):
        super().__init__()
        self.old, self.new = nn.Linear(5, 3), nn.Linear(5, 3)
        self.steps = 0  # BUG

    def forward(self, x):
        if self.training:
            self.steps += 1
        alpha = min(int(self.steps) / 10, 1.0)
        return (1 - alpha) * self.old(x) + alpha * self.new(x)


class FixedFadeIn(nn.Module):
    def __init__(self):
        super().__init__()
        self.old, self.new = nn.Linear(5, 3), nn.Linear(5, 3)
        self.register_buffer("steps", torch.tensor(0))

    def forward(self, x):
        if self.training:
            self.steps += 1
        alpha = min(int(self.steps) / 10, 1.0)
        return (1 - alpha) * self.old(x) + alpha * self.new(x)


def buggy():
    return BuggyFadeIn(), (torch.randn(4, 5),)


def fixed():
    return FixedFadeIn(), (torch.randn(4, 5),)


def demonstrate(factory):
    (model, args), (fresh, _) = factory(), factory()
    for _ in range(3):
        model(*args)
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    fresh.load_state_dict(torch.load(file))
    torch.testing.assert_close(fresh.eval()(*args), model.eval()(*args))
