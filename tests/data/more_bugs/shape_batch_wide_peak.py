"""Clips are scaled by the peak of the whole batch, so a loud clip changes the others."""

import torch
from torch import nn

KIND = "shape"


class BuggyLoudness(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(8, 3)

    def forward(self, audio):
        peak = audio.abs().max()  # BUG
        return self.head(audio / peak.clamp_min(1e-3))


class FixedLoudness(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(8, 3)

    def forward(self, audio):
        peak = audio.abs().amax(dim=1, keepdim=True)
        return self.head(audio / peak.clamp_min(1e-3))


def buggy():
    return BuggyLoudness(), (torch.randn(4, 8),)


def fixed():
    return FixedLoudness(), (torch.randn(4, 8),)


def demonstrate(factory):
    model, args = factory()
    model.eval()
    alone = [model(*[a[i : i + 1] for a in args]) for i in range(len(args[0]))]
    torch.testing.assert_close(torch.cat(alone), model(*args))
