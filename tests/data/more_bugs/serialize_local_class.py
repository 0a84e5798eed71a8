"""torch.save of the module raises because a layer's class is defined inside the constructor."""

import io

import torch
from torch import nn

KIND = "serialize"


class Swish(nn.Module):
    def forward(self, x):
        return x * x.sigmoid()


class BuggyStem(nn.Module):
    def __init__(self):
        super().__init__()

        class Swish(nn.Module):  # BUG
            def forward(self, x):
                return x * x.sigmoid()

        self.layers = nn.Sequential(nn.Conv2d(2, 4, 3), Swish(), nn.Conv2d(4, 3, 1))

    def forward(self, image):
        return self.layers(image).mean(dim=(2, 3))


class FixedStem(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(2, 4, 3), Swish(), nn.Conv2d(4, 3, 1))

    def forward(self, image):
        return self.layers(image).mean(dim=(2, 3))


def buggy():
    return BuggyStem(), (torch.randn(3, 2, 6, 6),)


def fixed():
    return FixedStem(), (torch.randn(3, 2, 6, 6),)


def demonstrate(factory):
    model, args = factory()
    file = io.BytesIO()
    torch.save(model.eval(), file)
    file.seek(0)
    torch.testing.assert_close(torch.load(file, weights_only=False)(*args), model(*args))
