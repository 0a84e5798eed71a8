"""A hand-written parameters() was not updated when a layer was added."""

import itertools

import torch
from torch import nn

KIND = "registration"


class BuggyActorCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk, self.actor, self.critic = nn.Linear(5, 6), nn.Linear(6, 3), nn.Linear(6, 1)

    def parameters(self, recurse=True):  # BUG
        return itertools.chain(self.trunk.parameters(), self.actor.parameters())  # BUG

    def forward(self, obs):
        h = self.trunk(obs).tanh()
        return torch.cat([self.actor(h), self.critic(h)], dim=1)


class FixedActorCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk, self.actor, self.critic = nn.Linear(5, 6), nn.Linear(6, 3), nn.Linear(6, 1)

    def forward(self, obs):
        h = self.trunk(obs).tanh()
        return torch.cat([self.actor(h), self.critic(h)], dim=1)


def buggy():
    return BuggyActorCritic(), (torch.randn(4, 5),)


def fixed():
    return FixedActorCritic(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, args = factory()
    known = {id(p) for p in model.parameters()}
    todo = [model(*args).grad_fn]
    while todo:
        node = todo.pop()
        if hasattr(node, "variable"):
            assert id(node.variable) in known, "a trainable tensor is hidden from the optimiser"
        todo += [child for child, _ in node.next_functions if child is not None]
