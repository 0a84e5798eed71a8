"""torch._six no longer exists, so the model cannot be built."""

import torch
from torch import nn

KIND = "api"


class BuggyPatchEmbed(nn.Module):
    def __init__(self, patch=2):
        super().__init__()
        from torch._six import container_abcs  # BUG

        size = tuple(patch) if isinstance(patch, container_abcs.Iterable) else (patch, patch)
        self.project = nn.Conv2d(1, 4, size, stride=size)

    def forward(self, image):
        return self.project(image).flatten(2).mT


class FixedPatchEmbed(nn.Module):
    def __init__(self, patch=2):
        super().__init__()
        from collections import abc as container_abcs

        size = tuple(patch) if isinstance(patch, container_abcs.Iterable) else (patch, patch)
        self.project = nn.Conv2d(1, 4, size, stride=size)

    def forward(self, image):
        return self.project(image).flatten(2).mT


def buggy():
    return BuggyPatchEmbed(), (torch.randn(3, 1, 4, 4),)


def fixed():
    return FixedPatchEmbed(), (torch.randn(3, 1, 4, 4),)


def demonstrate(factory):
    model, args = factory()
    model(*args).sum().backward()
