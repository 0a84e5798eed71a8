"""Every stage is registered under one name, so only the last is trained and saved."""

import torch
from torch import nn

KIND = "registration"


class BuggyStages(nn.Module):
    def __init__(self):
        super().__init__()
        self.stages = []
        for i in range(3):
            stage = nn.Linear(5, 5)
            self.add_module("stage_{i}", stage)  # BUG
            self.stages.append(stage)

    def forward(self, x):
        for stage in self.stages:
            x = x + stage(x).tanh()
        return x


class FixedStages(nn.Module):
    def __init__(self):
        super().__init__()
        self.stages = []
        for i in range(3):
            stage = nn.Linear(5, 5)
            self.add_module(f"stage_{i}", stage)
            self.stages.append(stage)

    def forward(self, x):
        for stage in self.stages:
            x = x + stage(x).tanh()
        return x


def buggy():
    return BuggyStages(), (torch.randn(4, 5),)


def fixed():
    return FixedStages(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    known = {id(p) for p in model.parameters()}
    todo = [model(*args).grad_fn]
    while todo:
        node = todo.pop()
        if hasattr(node, "variable"):
            assert id(node.variable) in known, "a trainable tensor is hidden from the optimiser"
        todo += [child for child, _ in node.next_functions if child is not None]
