"""Under autocast bfloat16 image features cannot be written into float32 embeddings."""

import torch
from torch import nn

KIND = "dtype"


class BuggyCaptioner(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.project, self.head = nn.Embedding(8, 4), nn.Linear(6, 4), nn.Linear(4, 8)

    def forward(self, tokens, image):
        h = self.embed(tokens)
        rows, columns = (tokens == 0).nonzero(as_tuple=True)
        h[rows, columns] = self.project(image)[rows]  # BUG
        return self.head(h)


class FixedCaptioner(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.project, self.head = nn.Embedding(8, 4), nn.Linear(6, 4), nn.Linear(4, 8)

    def forward(self, tokens, image):
        h = self.embed(tokens)
        rows, columns = (tokens == 0).nonzero(as_tuple=True)
        h[rows, columns] = self.project(image)[rows].to(h.dtype)
        return self.head(h)


def buggy():
    args = (torch.tensor([[0, 3, 4, 1], [5, 0, 2, 2], [7, 6, 0, 1]]), torch.randn(3, 6))
    return BuggyCaptioner(), args


def fixed():
    args = (torch.tensor([[0, 3, 4, 1], [5, 0, 2, 2], [7, 6, 0, 1]]), torch.randn(3, 6))
    return FixedCaptioner(), args


def demonstrate(factory):
    model, args = factory()
    with torch.autocast("cpu", dtype=torch.bfloat16):
        out = model(*args)
    out.sum().backward()
