"""The configured batch size is used in a view, so a shorter last batch raises."""

import torch
from torch import nn

KIND = "shape"


class BuggyGenerator(nn.Module):
    def __init__(self, batch_size=4):  # BUG
        super().__init__()
        self.batch_size = batch_size  # BUG
        self.seed = nn.Linear(5, 16)
        self.up = nn.ConvTranspose2d(4, 1, 2, stride=2)

    def forward(self, z):
        return self.up(self.seed(z).view(self.batch_size, -1, 2, 2)).tanh()  # BUG


class FixedGenerator(nn.Module):
    def __init__(self):
        super().__init__()
        self.seed = nn.Linear(5, 16)
        self.up = nn.ConvTranspose2d(4, 1, 2, stride=2)

    def forward(self, z):
        return self.up(self.seed(z).view(len(z), -1, 2, 2)).tanh()


def buggy():
    return BuggyGenerator(), (torch.randn(4, 5),)


def fixed():
    return FixedGenerator(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    model.eval()
    alone = [model(*[a[i : i + 1] for a in args]) for i in range(len(args[0]))]
    torch.testing.assert_close(torch.cat(alone), model(*args))
