"""Correct: the output is a PackedSequence, whose rows are not samples."""

import torch
from torch import nn

KIND = "none"


class PackedEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(4, 3)

    def forward(self, x, lengths):
        pack = nn.utils.rnn.pack_padded_sequence
        return self.rnn(pack(x, lengths.cpu(), batch_first=True, enforce_sorted=False))[0]


def fixed():
    return PackedEncoder(), (torch.randn(3, 5, 4),), {"lengths": torch.tensor([3, 5, 2])}
