"""The final states are reshaped without a transpose, so sentences get each other's features."""

import torch
from torch import nn

KIND = "shape"


class BuggySentiment(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(12, 4)
        self.rnn = nn.GRU(4, 3, batch_first=True, bidirectional=True)
        self.head = nn.Linear(6, 2)

    def forward(self, tokens):
        _, last = self.rnn(self.embed(tokens))
        return self.head(last.reshape(len(tokens), -1))  # BUG


class FixedSentiment(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(12, 4)
        self.rnn = nn.GRU(4, 3, batch_first=True, bidirectional=True)
        self.head = nn.Linear(6, 2)

    def forward(self, tokens):
        _, last = self.rnn(self.embed(tokens))
        return self.head(last.transpose(0, 1).reshape(len(tokens), -1))


def buggy():
    return BuggySentiment(), (torch.randint(0, 12, (4, 6)),)


def fixed():
    return FixedSentiment(), (torch.randint(0, 12, (4, 6)),)


def demonstrate(factory):
    model, args = factory()
    model.eval()
    alone = [model(*[a[i : i + 1] for a in args]) for i in range(len(args[0]))]
    torch.testing.assert_close(torch.cat(alone), model(*args))
