"""The initial hidden state is always float32, so a float64 model raises."""

import torch
from torch import nn

KIND = "dtype"


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(2, 6)
        self.head = nn.Linear(6, 1)


class BuggyForecaster(Forecaster):
    def forward(self, series):
        h = torch.zeros(len(series), 6, device=series.device)  # BUG
        for step in series.unbind(dim=1):
            h = self.cell(step, h)
        return self.head(h)


class FixedForecaster(Forecaster):
    def forward(self, series):
        h = series.new_zeros(len(series), 6)
        for step in series.unbind(dim=1):
            h = self.cell(step, h)
        return self.head(h)


def buggy():
    return BuggyForecaster(), (torch.randn(3, 5, 2),)


def fixed():
    return FixedForecaster(), (torch.randn(3, 5, 2),)


def demonstrate(factory):
    model, (x,) = factory()
    assert model.double()(x.double()).dtype == torch.float64
