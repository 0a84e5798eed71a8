"""Batch normalisation."""

import numpy as np

from nncompat.reference.layout import describe
from nncompat.reference.nn import init
from nncompat.reference.nn.module import Module
from nncompat.reference.tensors import Tensor
from nncompat.reference.values import tensor


class BatchNormalization(Module):
    """Normalises NxF values. As in Torch7, a batch of one uses the running statistics."""

    def __init__(
        self, features: int, eps: float = 1e-5, momentum: float = 0.1, affine: bool = True
    ) -> None:
        self.weight = init.constant(features, value=1) if affine else None
        self.bias = init.constant(features, value=0) if affine else None
        self.running_mean: Tensor = tensor(np.zeros(features))
        self.running_var: Tensor = tensor(np.ones(features))
        self.eps = eps
        self.momentum = momentum

    def update_output(self, input: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor, bool]]:
        features = self.running_mean.size
        if input.shape[-1:] != (features,) or input.ndim not in ((2,) if self.train else (1, 2)):
            raise ValueError(f"expected Nx{features} values, not {describe(input.shape)}")
        rows = input.reshape(-1, features)
        count, mean, variance = len(rows), self.running_mean, self.running_var
        from_batch = self.train and count > 1
        if from_batch:
            mean = rows.sum(0) / count
            variance = ((rows - mean) ** 2).sum(0) / count
            self._blend(self.running_mean, mean)
            self._blend(self.running_var, variance * (count / (count - 1)))
        scale = (variance + self.eps) ** -0.5
        output = normalised = (rows - mean) * scale
        if self.weight is not None:
            output = output * self.weight
        if self.bias is not None:
            output = output + self.bias
        return output, (normalised, scale, from_batch)

    def _blend(self, running: Tensor, current: Tensor) -> None:
        running.mul_(1 - self.momentum).add_(current * self.momentum)

    def update_gradients(
        self, input: Tensor, grad_output: Tensor, saved: tuple[Tensor, Tensor, bool]
    ) -> Tensor:
        normalised, scale, from_batch = saved
        grad, total, along = grad_output, grad_output.sum(0), (grad_output * normalised).sum(0)
        if from_batch:
            grad = grad - (total + normalised * along) / len(grad)
        if self.bias is not None:
            self.bias.grad.add_(total)
        if self.weight is not None:
            self.weight.grad.add_(along)
            scale = scale * self.weight
        return (grad * scale).reshape(*input.shape)
