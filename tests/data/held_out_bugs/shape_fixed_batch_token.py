"""The class token is expanded to the training batch size, so a smaller last batch raises."""

import torch
from torch import nn

KIND = "shape"


class PatchClassifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.token = nn.Parameter(torch.randn(1, 1, 6))
        self.mix = nn.Linear(6, 6)
        self.head = nn.Linear(6, 2)


class BuggyPatchClassifier(PatchClassifier):
    def forward(self, patches):
        token = self.token.expand(4, -1, -1)  # BUG
        return self.head(self.mix(torch.cat([token, patches], dim=1)).tanh().mean(dim=1))


class FixedPatchClassifier(PatchClassifier):
    def forward(self, patches):
        token = self.token.expand(len(patches), -1, -1)
        return self.head(self.mix(torch.cat([token, patches], dim=1)).tanh().mean(dim=1))


def buggy():
    return BuggyPatchClassifier(), (torch.randn(4, 5, 6),)


def fixed():
    return FixedPatchClassifier(), (torch.randn(4, 5, 6),)


def demonstrate(factory):
    model, args = factory()
    model.eval()
    together = model(*args)
    for i in range(len(args[0])):
        torch.testing.assert_close(model(*(a[i : i + 1] for a in args)), together[i : i + 1])
