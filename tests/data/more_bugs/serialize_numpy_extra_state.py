"""torch.load refuses the state dict because its extra state is a NumPy scalar."""

import io

import numpy as np
import torch
from torch import nn

KIND = "serialize"


class BuggyCalibrated(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(6, 3)
        self.temperature = np.sqrt(6)

    def get_extra_state(self):
        return {"temperature": self.temperature}  # BUG

    def set_extra_state(self, state):
        self.temperature = state["temperature"]

    def forward(self, x):
        return self.head(x) / self.temperature


class FixedCalibrated(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(6, 3)
        self.temperature = np.sqrt(6)

    def get_extra_state(self):
        return {"temperature": float(self.temperature)}

    def set_extra_state(self, state):
        self.temperature = state["temperature"]

    def forward(self, x):
        return self.head(x) / self.temperature


def buggy():
    return BuggyCalibrated(), (torch.randn(4, 6),)


def fixed():
    return FixedCalibrated(), (torch.randn(4, 6),)


def demonstrate(factory):
    (model, args), (fresh, _) = factory(), factory()
    for _ in range(3):
        model(*args)
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    fresh.load_state_dict(torch.load(file))
    torch.testing.assert_close(fresh.eval()(*args), model.eval()(*args))
