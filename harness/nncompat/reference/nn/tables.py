"""Layers that build, take apart and combine lists of tensors."""

from collections.abc import Callable
from functools import reduce
from operator import add, mul

from nncompat.reference import values
from nncompat.reference.joining import concatenate, stack
from nncompat.reference.nn import counting
from nncompat.reference.nn.module import Module
from nncompat.reference.tensors import Tensor
from nncompat.reference.values import Value


class TableModule(Module):
    takes = (list, tuple)


def _combine(operation: Callable[[Tensor, Tensor], Tensor], parts: list[Tensor]) -> Tensor:
    # Torch7 does not broadcast: it asks only for equal numbers of elements.
    return reduce(operation, [part.reshape(*parts[0].shape) for part in parts])


class CAddTable(TableModule):
    def update_output(self, input: list[Tensor]) -> tuple[Tensor, None]:
        return _combine(add, input), None

    def update_gradients(self, input: list[Tensor], grad_output: Tensor, saved: None) -> Value:
        return [grad_output.reshape(*part.shape) for part in input]


class CMulTable(TableModule):
    def update_output(self, input: list[Tensor]) -> tuple[Tensor, None]:
        return _combine(mul, input), None

    def update_gradients(self, input: list[Tensor], grad_output: Tensor, saved: None) -> Value:
        return [
            _combine(mul, [grad_output, *input[:i], *input[i + 1 :]]).reshape(*part.shape)
            for i, part in enumerate(input)
        ]


class JoinTable(TableModule):
    def __init__(self, dimension: int, sample_dims: int | None = None) -> None:
        self.dimension = dimension
        self.sample_dims = sample_dims

    def update_output(self, input: list[Tensor]) -> tuple[Tensor, int]:
        dim = counting.dimension(self.dimension, input[0], self.sample_dims)
        return concatenate(input, dim), dim

    def update_gradients(self, input: list[Tensor], grad_output: Tensor, saved: int) -> Value:
        grads, start = [], 0
        for part in input:
            grads.append(grad_output.narrow(saved, start, part.shape[saved]))
            start += part.shape[saved]
        return grads


class SplitTable(Module):
    def __init__(self, dimension: int, sample_dims: int | None = None) -> None:
        self.dimension = dimension
        self.sample_dims = sample_dims

    def update_output(self, input: Tensor) -> tuple[Value, int]:
        dim = counting.dimension(self.dimension, input, self.sample_dims)
        return [input.select(dim, index) for index in range(input.shape[dim])], dim

    def update_gradients(self, input: Tensor, grad_output: Value, saved: int) -> Tensor:
        return stack(grad_output, saved)


def _surround(input: Value, start: int, grads: list[Value]) -> list[Value]:
    """The gradient of a list of which only the items from `start` on were used."""
    before, after = input[:start], input[start + len(grads) :]
    return [*values.zeros_like(before), *grads, *values.zeros_like(after)]


class SelectTable(Module):
    takes = object  # Lua indexes a tensor as it does a table.

    def __init__(self, index: int) -> None:
        self.index = index

    def update_output(self, input: Value) -> tuple[Value, int]:
        position = counting.position(self.index, len(input), "index")
        return input[position], position

    def update_gradients(self, input: Value, grad_output: Value, saved: int) -> Value:
        grads = _surround(list(input), saved, [grad_output])
        return stack(grads) if isinstance(input, Tensor) else grads


class NarrowTable(TableModule):
    def __init__(self, offset: int, length: int = 1) -> None:
        self.offset = offset
        self.length = length

    def update_output(self, input: Value) -> tuple[Value, int]:
        start = counting.position(self.offset, len(input), "offset")
        return list(input[start : start + self.length]), start

    def update_gradients(self, input: Value, grad_output: Value, saved: int) -> Value:
        return _surround(input, saved, grad_output)


class FlattenTable(TableModule):
    def update_output(self, input: Value) -> tuple[Value, None]:
        return list(values.tensors_in(input)), None

    def update_gradients(self, input: Value, grad_output: Value, saved: None) -> Value:
        grads = iter(grad_output)
        return values.map_tensors(lambda _: next(grads), input)


class PairwiseDistance(TableModule):
    """The p-norm distance between two vectors, or between the rows of two matrices."""

    def __init__(self, norm: float = 2) -> None:
        self.norm = norm

    def update_output(self, input: list[Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        first, second = input
        if first.ndim not in (1, 2):
            raise ValueError(f"expected vectors or matrices, not {first.ndim} dimensions")
        difference = (first - second.reshape(*first.shape)).reshape(-1, first.shape[-1])
        distance = (difference.abs() ** self.norm).sum(1) ** (1 / self.norm)
        return distance, (difference, distance)

    def update_gradients(
        self, input: list[Tensor], grad_output: Tensor, saved: tuple[Tensor, Tensor]
    ) -> Value:
        difference, distance = saved
        # The 1e-6 is Torch7's: it keeps the gradient finite where the two are equal.
        scale = grad_output * (distance + 1e-6) ** (1 - self.norm)
        grad = difference.sign() * difference.abs() ** (self.norm - 1) * scale.unsqueeze(1)
        return [grad.reshape(*input[0].shape), -grad.reshape(*input[1].shape)]
