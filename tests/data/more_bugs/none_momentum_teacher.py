"""Correct: the teacher's frozen Parameters are updated by forward, in training only."""

import copy

import torch
from torch import nn

KIND = "none"


class Bootstrap(nn.Module):
    def __init__(self):
        super().__init__()
        self.student, self.predict = nn.Linear(5, 4), nn.Linear(4, 4)
        self.teacher = copy.deepcopy(self.student).requires_grad_(False)

    def forward(self, view, other):
        with torch.no_grad():
            if self.training:
                for slow, fast in zip(self.teacher.parameters(), self.student.parameters()):
                    slow.lerp_(fast, 0.01)
            target = self.teacher(other)
        return (self.predict(self.student(view)) - target).square().mean(dim=1)


def fixed():
    return Bootstrap(), (torch.randn(4, 5), torch.randn(4, 5))
