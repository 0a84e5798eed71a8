"""The head of a deep copy still reads the original's embedding through a weak reference."""

import copy
import weakref

import torch
import torch.nn.functional as F
from torch import nn

KIND = "clone"


class BuggyLanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.mix = nn.Embedding(9, 4), nn.Linear(4, 4)
        self.table = weakref.ref(self.embed)  # BUG

    def forward(self, tokens):
        h = self.mix(self.embed(tokens)).tanh()
        return F.linear(h, self.table().weight)  # BUG


class FixedLanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.mix = nn.Embedding(9, 4), nn.Linear(4, 4)

    def forward(self, tokens):
        h = self.mix(self.embed(tokens)).tanh()
        return F.linear(h, self.embed.weight)


def buggy():
    return BuggyLanguageModel(), (torch.randint(0, 9, (3, 5)),)


def fixed():
    return FixedLanguageModel(), (torch.randint(0, 9, (3, 5)),)


def demonstrate(factory):
    model, args = factory()
    twin = copy.deepcopy(model.eval())
    before = model(*args).detach().clone()
    with torch.no_grad():
        for p in model.parameters():
            p.add_(1)
    torch.testing.assert_close(twin(*args), before)
