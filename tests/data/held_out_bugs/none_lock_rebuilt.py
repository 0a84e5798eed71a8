"""Correct: the module owns a lock and a lambda, but drops and rebuilds both when copied or pickled."""

import threading

import torch
from torch import nn

KIND = "none"


class GuardedScorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(5, 2)
        self.attach()

    def attach(self):
        self.lock = threading.Lock()
        self.run = lambda x: self.score(x).tanh()

    def __getstate__(self):
        return {k: v for k, v in super().__getstate__().items() if k not in ("lock", "run")}

    def __setstate__(self, state):
        super().__setstate__(state)
        self.attach()

    def forward(self, x):
        with self.lock:
            return self.run(x)


def fixed():
    return GuardedScorer(), (torch.randn(4, 5),)
