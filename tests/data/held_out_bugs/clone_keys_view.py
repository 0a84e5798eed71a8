"""deepcopy raises because the task names are kept as a view of a dict's keys."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

KIND = "clone"


class MultiTaskNet(nn.Module):
    def forward(self, x):
        h = F.silu(self.trunk(x))
        return torch.cat([self.heads[task](h) for task in self.tasks], dim=1)


class BuggyMultiTaskNet(MultiTaskNet):
    def __init__(self):
        super().__init__()
        classes = {"colour": 3, "size": 2}
        self.tasks = classes.keys()  # BUG
        self.trunk = nn.Linear(6, 8)
        self.heads = nn.ModuleDict({task: nn.Linear(8, n) for task, n in classes.items()})


class FixedMultiTaskNet(MultiTaskNet):
    def __init__(self):
        super().__init__()
        classes = {"colour": 3, "size": 2}
        self.tasks = tuple(classes)
        self.trunk = nn.Linear(6, 8)
        self.heads = nn.ModuleDict({task: nn.Linear(8, n) for task, n in classes.items()})


def buggy():
    return BuggyMultiTaskNet(), (torch.randn(4, 6),)


def fixed():
    return FixedMultiTaskNet(), (torch.randn(4, 6),)


def demonstrate(factory):
    model, args = factory()
    twin = copy.deepcopy(model.eval())
    before = twin(*args)
    with torch.no_grad():
        for p in model.parameters():
            p.add_(1)
    torch.testing.assert_close(twin(*args), before)
