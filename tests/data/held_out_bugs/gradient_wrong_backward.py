"""A memory-saving Swish has a hand-written backward that drops a term of the product rule."""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "gradient"


class LeanSwish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x.sigmoid()

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        gate = x.sigmoid()
        return grad * x * gate * (1 - gate)  # BUG


class SwishMLP(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = nn.Linear(5, 6)
        self.head = nn.Linear(6, 2)


class BuggySwishMLP(SwishMLP):
    def forward(self, x):
        return self.head(LeanSwish.apply(self.hidden(x)))  # BUG


class FixedSwishMLP(SwishMLP):
    def forward(self, x):
        return self.head(F.silu(self.hidden(x)))


def buggy():
    return BuggySwishMLP(), (torch.randn(4, 5),)


def fixed():
    return FixedSwishMLP(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, (x,) = factory()
    torch.autograd.gradcheck(model.double().eval(), (x.double().requires_grad_(),))
