"""torch.load refuses the checkpoint by default because the extra state holds a NumPy scalar."""

import io
import math

import numpy as np
import torch
from torch import nn

KIND = "serialize"


class CalibratedHead(nn.Module):
    def get_extra_state(self):
        return {"temperature": self.temperature}

    def set_extra_state(self, state):
        self.temperature = state["temperature"]

    def forward(self, x):
        return self.linear(x) / self.temperature


class BuggyCalibratedHead(CalibratedHead):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(5, 3)
        self.temperature = np.sqrt(5)  # BUG


class FixedCalibratedHead(CalibratedHead):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(5, 3)
        self.temperature = math.sqrt(5)


def buggy():
    return BuggyCalibratedHead(), (torch.randn(4, 5),)


def fixed():
    return FixedCalibratedHead(), (torch.randn(4, 5),)


def demonstrate(factory):
    (model, args), (fresh, _) = factory(), factory()
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    fresh.load_state_dict(torch.load(file))
    torch.testing.assert_close(fresh.eval()(*args), model.eval()(*args))
