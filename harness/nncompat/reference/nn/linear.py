"""Layers that multiply by their weights."""

from math import prod

from nncompat.reference.layout import describe
from nncompat.reference.nn import init
from nncompat.reference.nn.module import Module
from nncompat.reference.tensors import Tensor


class Linear(Module):
    def __init__(self, input_size: int, output_size: int, bias: bool = True) -> None:
        self.weight = init.uniform(output_size, input_size, fan_in=input_size)
        self.bias = init.uniform(output_size, fan_in=input_size) if bias else None

    def update_output(self, input: Tensor) -> tuple[Tensor, None]:
        if input.ndim not in (1, 2) or input.shape[-1] != self.weight.shape[-1]:
            size = self.weight.shape[-1]
            raise ValueError(f"expected {size} or Nx{size} values, not {describe(input.shape)}")
        if input.dtype != self.weight.dtype:
            raise TypeError(f"expected {self.weight.dtype} values, not {input.dtype}")
        output = _rows(input) @ self.weight.t()
        if self.bias is not None:
            output += self.bias
        return (output if input.ndim == 2 else output[0]), None

    def update_gradients(self, input: Tensor, grad_output: Tensor, saved: None) -> Tensor:
        grad = _rows(grad_output)
        self.weight.grad.add_(grad.t() @ _rows(input))
        if self.bias is not None:
            self.bias.grad.add_(grad.sum(0))
        return (grad @ self.weight).reshape(*input.shape)


def _rows(values: Tensor) -> Tensor:
    return values if values.ndim == 2 else values.unsqueeze(0)


class CMul(Module):
    """Multiplies each element of a sample by a weight of its own."""

    def __init__(self, *shape: int) -> None:
        self.weight = init.uniform(*shape, fan_in=prod(shape))

    def _aligned(self, input: Tensor) -> Tensor:
        """The weight, shaped to broadcast over `input`."""
        if input.size == self.weight.size:
            return self.weight.reshape(*input.shape)
        if input.ndim != self.weight.ndim:
            return self.weight.reshape(1, *input.shape[1:])
        return self.weight

    def update_output(self, input: Tensor) -> tuple[Tensor, None]:
        return input * self._aligned(input).expand(*input.shape), None

    def update_gradients(self, input: Tensor, grad_output: Tensor, saved: None) -> Tensor:
        weight, grad = self._aligned(input), input * grad_output
        for dim, size in enumerate(weight.shape):
            if size != input.shape[dim]:
                grad = grad.sum(dim, keepdim=True)
        self.weight.grad.add_(grad.reshape(*self.weight.shape))
        return grad_output * weight
