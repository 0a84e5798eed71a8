"""Non-linearities."""

from nncompat.reference.nn.module import Module
from nncompat.reference.tensors import Tensor
from nncompat.reference.values import Value


class Identity(Module):
    takes = object

    def update_output(self, input: Value) -> tuple[Value, None]:
        return input, None

    def update_gradients(self, input: Value, grad_output: Value, saved: None) -> Value:
        return grad_output


class Tanh(Module):
    def update_output(self, input: Tensor) -> tuple[Tensor, Tensor]:
        output = input.tanh()
        return output, output

    def update_gradients(self, input: Tensor, grad_output: Tensor, saved: Tensor) -> Tensor:
        return grad_output - grad_output * saved * saved


class Sigmoid(Module):
    def update_output(self, input: Tensor) -> tuple[Tensor, Tensor]:
        output = input.sigmoid()
        return output, output

    def update_gradients(self, input: Tensor, grad_output: Tensor, saved: Tensor) -> Tensor:
        return grad_output * (saved - saved * saved)


class ReLU(Module):
    def update_output(self, input: Tensor) -> tuple[Tensor, Tensor]:
        off = input.gt(0).eq(0) * input.eq(input)  # NaN passes through, as in Torch7.
        return input.masked_fill(off, 0), off

    def update_gradients(self, input: Tensor, grad_output: Tensor, saved: Tensor) -> Tensor:
        return grad_output.masked_fill(saved, 0)


class LogSoftMax(Module):
    """Over the first dimension of a sample: a vector, or a stack of planes."""

    def update_output(self, input: Tensor) -> tuple[Tensor, Tensor]:
        if not 1 <= input.ndim <= 4:
            raise ValueError(f"expected 1 to 4 dimensions, not {input.ndim}")
        dim = _class_dim(input)
        shifted = input - input.max(dim, keepdim=True)
        output = shifted - shifted.exp().sum(dim, keepdim=True).log()
        return output, output

    def update_gradients(self, input: Tensor, grad_output: Tensor, saved: Tensor) -> Tensor:
        return grad_output - saved.exp() * grad_output.sum(_class_dim(input), keepdim=True)


def _class_dim(input: Tensor) -> int:
    return 1 if input.ndim in (2, 4) else 0
