"""repeat() orders the per-head masks wrongly, so samples get each other's padding."""

import torch
from torch import nn

KIND = "shape"


class BuggyPaddedAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.attend = nn.MultiheadAttention(4, 2, batch_first=True)

    def forward(self, x, padding):
        mask = padding[:, None].expand(-1, x.shape[1], -1)
        mask = mask.repeat(2, 1, 1)  # BUG
        return self.attend(x, x, x, attn_mask=mask, need_weights=False)[0]


class FixedPaddedAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.attend = nn.MultiheadAttention(4, 2, batch_first=True)

    def forward(self, x, padding):
        mask = padding[:, None].expand(-1, x.shape[1], -1)
        mask = mask.repeat_interleave(2, dim=0)
        return self.attend(x, x, x, attn_mask=mask, need_weights=False)[0]


def buggy():
    args = (torch.randn(3, 5, 4), torch.arange(5) >= torch.tensor([[5], [2], [3]]))
    return BuggyPaddedAttention(), args


def fixed():
    args = (torch.randn(3, 5, 4), torch.arange(5) >= torch.tensor([[5], [2], [3]]))
    return FixedPaddedAttention(), args


def demonstrate(factory):
    model, args = factory()
    model.eval()
    alone = [model(*[a[i : i + 1] for a in args]) for i in range(len(args[0]))]
    torch.testing.assert_close(torch.cat(alone), model(*args))
