"""The mask is tiled over heads in the wrong order, so samples get each other's padding."""

import torch
from torch import nn

KIND = "shape"


class PaddedAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)


class BuggyPaddedAttention(PaddedAttention):
    def forward(self, x, padding):
        mask = padding[:, None, :].expand(-1, x.shape[1], -1)
        mask = mask.repeat(2, 1, 1)  # BUG
        return self.attention(x, x, x, attn_mask=mask)[0]


class FixedPaddedAttention(PaddedAttention):
    def forward(self, x, padding):
        mask = padding[:, None, :].expand(-1, x.shape[1], -1)
        mask = mask.repeat_interleave(2, dim=0)
        return self.attention(x, x, x, attn_mask=mask)[0]


def buggy():
    return BuggyPaddedAttention(), (torch.randn(3, 5, 8), torch.arange(5) >= torch.tensor([[5], [2], [3]]))


def fixed():
    return FixedPaddedAttention(), (torch.randn(3, 5, 8), torch.arange(5) >= torch.tensor([[5], [2], [3]]))


def demonstrate(factory):
    model, args = factory()
    model.eval()
    together = model(*args)
    for i in range(len(args[0])):
        torch.testing.assert_close(model(*(a[i : i + 1] for a in args)), together[i : i + 1])
