"""torch.save of the whole module raises because a layer's class is defined inside __init__."""

import io

import torch
from torch import nn

KIND = "serialize"


class TimeAverage(nn.Module):
    def forward(self, x):
        return x.mean(dim=-1)


class SpeechFrontEnd(nn.Module):
    def forward(self, x):
        return self.net(x)


class BuggySpeechFrontEnd(SpeechFrontEnd):
    def __init__(self):
        super().__init__()

        class Pool(nn.Module):  # BUG
            def forward(self, x):
                return x.mean(dim=-1)

        self.net = nn.Sequential(nn.Conv1d(2, 4, 3), nn.GELU(), Pool(), nn.Linear(4, 2))  # BUG


class FixedSpeechFrontEnd(SpeechFrontEnd):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Conv1d(2, 4, 3), nn.GELU(), TimeAverage(), nn.Linear(4, 2))


def buggy():
    return BuggySpeechFrontEnd(), (torch.randn(3, 2, 9),)


def fixed():
    return FixedSpeechFrontEnd(), (torch.randn(3, 2, 9),)


def demonstrate(factory):
    model, _ = factory()
    torch.save(model, io.BytesIO())
