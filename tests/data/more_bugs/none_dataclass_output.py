"""Correct: the output is a dataclass holding logits, integer labels, a string and None."""

import dataclasses

import torch
from torch import nn

KIND = "none"


@dataclasses.dataclass
class Prediction:
    logits: torch.Tensor
    labels: torch.Tensor
    task: str = "topic"
    loss: object = None


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(5, 3)

    def forward(self, x):
        logits = self.head(x)
        return Prediction(logits, logits.argmax(dim=-1))


def fixed():
    return Classifier(), (torch.randn(4, 5),)
