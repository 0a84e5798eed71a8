"""Under autocast the messages are bfloat16 and the accumulator float32, so index_add raises."""

import torch
from torch import nn

KIND = "dtype"


class RingMessages(nn.Module):
    def __init__(self):
        super().__init__()
        self.message = nn.Linear(4, 4)
        self.head = nn.Linear(4, 2)
        self.register_buffer("receiver", torch.tensor([1, 2, 3, 4, 1]))


class BuggyRingMessages(RingMessages):
    def forward(self, nodes):
        messages = self.message(nodes)
        inbox = torch.zeros_like(nodes).index_add(1, self.receiver, messages)  # BUG
        return self.head((nodes + inbox).tanh())


class FixedRingMessages(RingMessages):
    def forward(self, nodes):
        messages = self.message(nodes)
        inbox = torch.zeros_like(messages).index_add(1, self.receiver, messages)
        return self.head((nodes + inbox).tanh())


def buggy():
    return BuggyRingMessages(), (torch.randn(3, 5, 4),)


def fixed():
    return FixedRingMessages(), (torch.randn(3, 5, 4),)


def demonstrate(factory):
    model, args = factory()
    with torch.autocast("cpu", dtype=torch.bfloat16):
        assert model(*args).isfinite().all()
