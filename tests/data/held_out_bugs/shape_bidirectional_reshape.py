"""The final states of both directions are reshaped without a transpose, which mixes samples."""

import torch
from torch import nn

KIND = "shape"


class ReviewClassifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(3, 4, batch_first=True, bidirectional=True)
        self.head = nn.Linear(8, 2)


class BuggyReviewClassifier(ReviewClassifier):
    def forward(self, x):
        _, last = self.rnn(x)
        return self.head(last.reshape(len(x), -1))  # BUG


class FixedReviewClassifier(ReviewClassifier):
    def forward(self, x):
        _, last = self.rnn(x)
        return self.head(last.transpose(0, 1).reshape(len(x), -1))


def buggy():
    return BuggyReviewClassifier(), (torch.randn(4, 5, 3),)


def fixed():
    return FixedReviewClassifier(), (torch.randn(4, 5, 3),)


def demonstrate(factory):
    model, args = factory()
    model.eval()
    together = model(*args)
    for i in range(len(args[0])):
        torch.testing.assert_close(model(*(a[i : i + 1] for a in args)), together[i : i + 1])
