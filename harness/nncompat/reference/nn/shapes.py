"""Layers that reshape or slice a tensor."""

from math import prod

from nncompat.reference.nn import counting
from nncompat.reference.nn.module import Module
from nncompat.reference.tensors import Tensor


class _Reshaping(Module):
    def update_gradients(self, input: Tensor, grad_output: Tensor, saved: None) -> Tensor:
        return grad_output.reshape(*input.shape)


class View(_Reshaping):
    """Gives each sample `shape`. Whatever is left over becomes the batch dimension."""

    def __init__(self, *shape: int, sample_dims: int | None = None) -> None:
        self.shape = shape
        self.sample_dims = sample_dims

    def update_output(self, input: Tensor) -> tuple[Tensor, None]:
        leading = input.shape[: -self.sample_dims] if self.sample_dims else ()
        batch = prod(leading) if -1 in self.shape else input.size // max(1, prod(self.shape))
        batched = batch > 1 or bool(leading)
        return input.reshape(*((batch,) if batched else ()), *self.shape), None


class Reshape(_Reshaping):
    """Like `View`, but an input of the right size whose first dimension is 1 is a batch."""

    def __init__(self, *shape: int, batch_mode: bool | None = None) -> None:
        self.shape = shape
        self.batch_mode = batch_mode

    def update_output(self, input: Tensor) -> tuple[Tensor, None]:
        batched = self.batch_mode
        if batched is None:
            batched = input.size != prod(self.shape) or len(input) == 1
        return input.reshape(*((len(input),) if batched else ()), *self.shape), None


class _Slicing(Module):
    def part(self, whole: Tensor) -> Tensor:
        raise NotImplementedError

    def update_output(self, input: Tensor) -> tuple[Tensor, None]:
        return self.part(input), None

    def update_gradients(self, input: Tensor, grad_output: Tensor, saved: None) -> Tensor:
        grad_input = input.zeros_like()
        self.part(grad_input).copy_(grad_output)
        return grad_input


class Select(_Slicing):
    def __init__(self, dimension: int, index: int) -> None:
        self.dimension = dimension
        self.index = index

    def part(self, whole: Tensor) -> Tensor:
        dim = counting.dimension(self.dimension, whole)
        return whole.select(dim, counting.position(self.index, whole.shape[dim], "index"))


class Narrow(_Slicing):
    """A negative `length` counts from the end: -1 runs to the last element."""

    def __init__(self, dimension: int, index: int, length: int = 1) -> None:
        self.dimension = dimension
        self.index = index
        self.length = length

    def part(self, whole: Tensor) -> Tensor:
        dim = counting.dimension(self.dimension, whole)
        size = whole.shape[dim]
        length = self.length if self.length >= 0 else size - self.index + self.length + 2
        if self.index < 0:  # Torch7 takes any negative index to mean "cut `length` off the end".
            return whole.narrow(dim, 0, size - length)
        return whole.narrow(dim, counting.position(self.index, size, "index"), length)
