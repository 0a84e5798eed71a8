"""The frozen teacher was set from the student's .data, so it moves with every step."""

import copy

import torch
from torch import nn

KIND = "sharing"


class BuggySelfDistiller(nn.Module):
    def __init__(self):
        super().__init__()
        self.student = nn.Linear(5, 3)
        self.teacher = nn.Linear(5, 3).requires_grad_(False)
        for target, source in zip(self.teacher.parameters(), self.student.parameters()):
            target.data = source.data  # BUG

    def forward(self, x):
        return self.student(x) - 0.5 * self.teacher(x)


class FixedSelfDistiller(nn.Module):
    def __init__(self):
        super().__init__()
        self.student = nn.Linear(5, 3)
        self.teacher = nn.Linear(5, 3).requires_grad_(False)
        for target, source in zip(self.teacher.parameters(), self.student.parameters()):
            target.data.copy_(source.data)

    def forward(self, x):
        return self.student(x) - 0.5 * self.teacher(x)


def buggy():
    return BuggySelfDistiller(), (torch.randn(4, 5),)


def fixed():
    return FixedSelfDistiller(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    twin = copy.deepcopy(model)
    for m in (model, twin):
        m(*args).square().sum().backward()
        torch.optim.SGD(m.parameters(), lr=0.1).step()
    torch.testing.assert_close(twin.state_dict(), model.state_dict())
