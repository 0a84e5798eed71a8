"""Correct: the embedding's gradient is a sparse tensor, and the second output is an integer label."""

import torch
from torch import nn

KIND = "none"


class BagOfWords(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(20, 6, sparse=True)
        self.head = nn.Linear(6, 3)

    def forward(self, tokens):
        logits = self.head(self.embed(tokens).mean(dim=1))
        return logits, logits.argmax(dim=-1)


def fixed():
    return BagOfWords(), (torch.randint(0, 20, (4, 5)),)
