"""The hand-written backward of Swish lacks a term, so gradients are silently wrong."""

import torch
from torch import nn

KIND = "gradient"


class BuggySwish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x.sigmoid()

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        s = x.sigmoid()
        return grad * s * x * (1 - s)  # BUG


class BuggyLeanMLP(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(5, 6), nn.Linear(6, 2)

    def forward(self, x):
        return self.down(BuggySwish.apply(self.up(x)))


class FixedSwish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x.sigmoid()

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        s = x.sigmoid()
        return grad * s * (1 + x * (1 - s))


class FixedLeanMLP(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(5, 6), nn.Linear(6, 2)

    def forward(self, x):
        return self.down(FixedSwish.apply(self.up(x)))


def buggy():
    return BuggyLeanMLP(), (torch.randn(4, 5),)


def fixed():
    return FixedLeanMLP(), (torch.randn(4, 5),)


def demonstrate(factory):
    model, (x,) = factory()
    assert torch.autograd.gradcheck(model.double().eval(), (x.double().requires_grad_(),))
