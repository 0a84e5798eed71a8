"""Output heads kept in a plain dict are not trained or saved."""

import io

import torch
import torch.nn.functional as F
from torch import nn

KIND = "registration"


class CentreDetector(nn.Module):
    def forward(self, image):
        h = F.gelu(self.stem(image))
        return {name: head(h) for name, head in self.heads.items()}


class BuggyCentreDetector(CentreDetector):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(2, 4, 3, padding=1)
        self.heads = {"heat": nn.Conv2d(4, 1, 1), "offset": nn.Conv2d(4, 2, 1)}  # BUG


class FixedCentreDetector(CentreDetector):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(2, 4, 3, padding=1)
        self.heads = nn.ModuleDict({"heat": nn.Conv2d(4, 1, 1), "offset": nn.Conv2d(4, 2, 1)})


def buggy():
    return BuggyCentreDetector(), (torch.randn(3, 2, 6, 6),)


def fixed():
    return FixedCentreDetector(), (torch.randn(3, 2, 6, 6),)


def demonstrate(factory):
    (model, args), (fresh, _) = factory(), factory()
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    fresh.load_state_dict(torch.load(file))
    torch.testing.assert_close(fresh.eval()(*args), model.eval()(*args))
