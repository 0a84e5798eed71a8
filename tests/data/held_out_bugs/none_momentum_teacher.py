"""Correct: frozen teacher parameters are updated in place by forward, in training mode only."""

import copy

import torch
from torch import nn

KIND = "none"


class MeanTeacher(nn.Module):
    def __init__(self):
        super().__init__()
        self.student = nn.Linear(5, 4)
        self.teacher = copy.deepcopy(self.student).requires_grad_(False)

    def forward(self, x):
        with torch.no_grad():
            if self.training:
                for slow, fast in zip(self.teacher.parameters(), self.student.parameters()):
                    slow.lerp_(fast, 0.01)
            target = self.teacher(x)
        return self.student(x), target


def fixed():
    return MeanTeacher(), (torch.randn(4, 5),)
