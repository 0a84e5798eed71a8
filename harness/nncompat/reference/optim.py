"""Optimisers that work on the flat vectors from `get_parameters`, with Torch7's formulas."""

from math import sqrt

from nncompat.reference.tensors import Tensor


class SGD:
    def __init__(
        self,
        parameters: Tensor,
        gradients: Tensor,
        learning_rate: float = 1e-3,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
    ) -> None:
        self.parameters, self.gradients = parameters, gradients
        self.learning_rate, self.momentum, self.weight_decay = learning_rate, momentum, weight_decay
        self.velocity: Tensor | None = None

    def step(self) -> None:
        direction = self.gradients
        if self.weight_decay:
            direction = direction + self.parameters * self.weight_decay
        if self.momentum:
            if self.velocity is None:
                self.velocity = direction.clone()
            else:
                # Torch7 dampens by the momentum unless told otherwise.
                self.velocity.mul_(self.momentum).add_(direction * (1 - self.momentum))
            direction = self.velocity
        self.parameters.sub_(direction * self.learning_rate)


class Adam:
    def __init__(
        self,
        parameters: Tensor,
        gradients: Tensor,
        learning_rate: float = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
    ) -> None:
        self.parameters, self.gradients = parameters, gradients
        self.learning_rate, self.epsilon = learning_rate, epsilon
        self.beta1, self.beta2 = beta1, beta2
        self.m, self.v = parameters.zeros_like(), parameters.zeros_like()
        self.steps = 0

    def step(self) -> None:
        self.steps += 1
        grad = self.gradients
        self.m.mul_(self.beta1).add_(grad * (1 - self.beta1))
        self.v.mul_(self.beta2).add_(grad * grad * (1 - self.beta2))
        # Unlike PyTorch, Torch7 adds epsilon before it corrects the bias.
        correction = sqrt(1 - self.beta2**self.steps) / (1 - self.beta1**self.steps)
        direction = self.m / (self.v.sqrt() + self.epsilon)
        self.parameters.sub_(direction * (self.learning_rate * correction))
