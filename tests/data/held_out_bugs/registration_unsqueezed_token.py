"""unsqueeze is called on the Parameter, so the query token is stored as an ordinary tensor."""

import torch
from torch import nn

KIND = "registration"


class TokenPooler(nn.Module):
    def forward(self, x):
        return self.head(((x @ self.query).softmax(dim=1) * x).sum(dim=1))


class BuggyTokenPooler(TokenPooler):
    def __init__(self):
        super().__init__()
        self.query = nn.Parameter(torch.randn(6)).unsqueeze(-1)  # BUG
        self.head = nn.Linear(6, 2)


class FixedTokenPooler(TokenPooler):
    def __init__(self):
        super().__init__()
        self.query = nn.Parameter(torch.randn(6).unsqueeze(-1))
        self.head = nn.Linear(6, 2)


def buggy():
    return BuggyTokenPooler(), (torch.randn(3, 5, 6),)


def fixed():
    return FixedTokenPooler(), (torch.randn(3, 5, 6),)


def demonstrate(factory):
    model, args = factory()
    known = {id(p) for p in model.parameters()}
    pending = [model(*args).grad_fn]
    while pending:
        node = pending.pop()
        if hasattr(node, "variable"):
            assert id(node.variable) in known, "a trainable tensor is not in parameters()"
        pending += [child for child, _ in node.next_functions if child is not None]
