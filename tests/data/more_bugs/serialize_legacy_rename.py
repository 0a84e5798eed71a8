"""A rename meant for old norm keys also hits the layer scale, so the model rejects its own checkpoint."""

import io

import torch
from torch import nn

KIND = "serialize"


class BuggyLayerScaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.fc = nn.LayerNorm(5), nn.Linear(5, 5)
        self.gamma = nn.Parameter(torch.full((5,), 0.1))

    def _load_from_state_dict(self, state, prefix, *rest):
        for key in list(state):
            if key.endswith("gamma"):  # BUG
                state[key.removesuffix("gamma") + "weight"] = state.pop(key)
        super()._load_from_state_dict(state, prefix, *rest)

    def forward(self, x):
        return x + self.gamma * self.fc(self.norm(x))


class FixedLayerScaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.fc = nn.LayerNorm(5), nn.Linear(5, 5)
        self.gamma = nn.Parameter(torch.full((5,), 0.1))

    def _load_from_state_dict(self, state, prefix, *rest):
        for key in list(state):
            if key == prefix + "norm.gamma":
                state[key.removesuffix("gamma") + "weight"] = state.pop(key)
        super()._load_from_state_dict(state, prefix, *rest)

    def forward(self, x):
        return x + self.gamma * self.fc(self.norm(x))


def buggy():
    return BuggyLayerScaled(), (torch.randn(4, 5),)


def fixed():
    return FixedLayerScaled(), (torch.randn(4, 5),)


def demonstrate(factory):
    (model, args), (fresh, _) = factory(), factory()
    for _ in range(3):
        model(*args)
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    fresh.load_state_dict(torch.load(file))
    torch.testing.assert_close(fresh.eval()(*args), model.eval()(*args))
