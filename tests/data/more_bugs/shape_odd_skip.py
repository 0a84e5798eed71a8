"""Upsampling by two does not restore an odd size, so the skip connection raises."""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "shape"


class BuggyTinyUNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.enter, self.middle = nn.Conv2d(1, 2, 3, padding=1), nn.Conv2d(2, 2, 3, padding=1)
        self.leave = nn.Conv2d(4, 1, 1)

    def forward(self, image):
        skip = F.gelu(self.enter(image))
        low = self.middle(F.max_pool2d(skip, 2))
        up = F.interpolate(low, scale_factor=2)  # BUG
        return self.leave(torch.cat([skip, up], dim=1))


class FixedTinyUNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.enter, self.middle = nn.Conv2d(1, 2, 3, padding=1), nn.Conv2d(2, 2, 3, padding=1)
        self.leave = nn.Conv2d(4, 1, 1)

    def forward(self, image):
        skip = F.gelu(self.enter(image))
        low = self.middle(F.max_pool2d(skip, 2))
        up = F.interpolate(low, size=skip.shape[-2:])
        return self.leave(torch.cat([skip, up], dim=1))


def buggy():
    return BuggyTinyUNet(), (torch.randn(3, 1, 8, 8),)


def fixed():
    return FixedTinyUNet(), (torch.randn(3, 1, 8, 8),)


def demonstrate(factory):
    model, (x,) = factory()
    for size in range(4, x.shape[-1] + 1):
        assert model(x[..., :size, :size]).shape[-2:] == (size, size)
