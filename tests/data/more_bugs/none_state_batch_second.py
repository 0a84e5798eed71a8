"""Correct: the recurrent state, in and out, has its batch in dimension 1."""

import torch
from torch import nn

KIND = "none"


class Streaming(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.head = nn.GRU(4, 6, num_layers=2, batch_first=True), nn.Linear(6, 2)

    def forward(self, x, state):
        h, state = self.rnn(x, state.contiguous())
        return self.head(h), state


def fixed():
    return Streaming(), (torch.randn(3, 5, 4), torch.randn(2, 3, 6))
