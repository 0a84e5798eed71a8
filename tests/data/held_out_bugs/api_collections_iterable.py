"""collections.Iterable no longer exists, so the model cannot be built."""

import collections.abc

import torch
from torch import nn

KIND = "api"


class PatchEmbedding(nn.Module):
    def forward(self, image):
        return self.project(image).flatten(2).transpose(1, 2)


class BuggyPatchEmbedding(PatchEmbedding):
    def __init__(self, patch=2):
        super().__init__()
        if not isinstance(patch, collections.Iterable):  # BUG
            patch = (patch, patch)
        self.project = nn.Conv2d(2, 4, patch, stride=patch)


class FixedPatchEmbedding(PatchEmbedding):
    def __init__(self, patch=2):
        super().__init__()
        if not isinstance(patch, collections.abc.Iterable):
            patch = (patch, patch)
        self.project = nn.Conv2d(2, 4, patch, stride=patch)


def buggy():
    return BuggyPatchEmbedding(), (torch.randn(3, 2, 6, 6),)


def fixed():
    return FixedPatchEmbedding(), (torch.randn(3, 2, 6, 6),)


def demonstrate(factory):
    model, args = factory()
    model(*args).sum().backward()
