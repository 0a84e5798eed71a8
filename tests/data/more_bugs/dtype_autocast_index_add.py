"""Under autocast the messages are bfloat16 and index_add refuses the float32 accumulator."""

import torch
from torch import nn

KIND = "dtype"


class BuggySkeletonConv(nn.Module):
    def __init__(self):
        super().__init__()
        self.message = nn.Linear(5, 5)
        self.register_buffer("bones", torch.tensor([[0, 1, 2, 3, 1], [1, 2, 3, 0, 0]]))

    def forward(self, joints):
        messages = self.message(joints[:, self.bones[0]])
        return joints.index_add(1, self.bones[1], messages)  # BUG


class FixedSkeletonConv(nn.Module):
    def __init__(self):
        super().__init__()
        self.message = nn.Linear(5, 5)
        self.register_buffer("bones", torch.tensor([[0, 1, 2, 3, 1], [1, 2, 3, 0, 0]]))

    def forward(self, joints):
        messages = self.message(joints[:, self.bones[0]])
        return joints.index_add(1, self.bones[1], messages.to(joints.dtype))


def buggy():
    return BuggySkeletonConv(), (torch.randn(3, 4, 5),)


def fixed():
    return FixedSkeletonConv(), (torch.randn(3, 4, 5),)


def demonstrate(factory):
    model, args = factory()
    with torch.autocast("cpu", dtype=torch.bfloat16):
        out = model(*args)
    out.sum().backward()
