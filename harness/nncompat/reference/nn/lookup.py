"""Embeddings."""

from typing import ClassVar

from nncompat.reference.nn import counting, init
from nncompat.reference.nn.module import Module
from nncompat.reference.tensors import Tensor


class LookupTable(Module):
    """Maps indices, counted from 1, to rows of its weight.

    Row `padding_value` gets no gradient. Rows that are looked up are first scaled down to
    `max_norm`, if given.
    """

    first_index: ClassVar[int] = 1

    def __init__(
        self,
        indices: int,
        width: int,
        padding_value: int = 0,
        max_norm: float | None = None,
        norm_type: float = 2,
        scale_grad_by_frequency: bool = False,
    ) -> None:
        self.weight = init.normal(indices + 1 - self.first_index, width)
        self.padding_value = padding_value
        self.max_norm = max_norm
        self.norm_type = norm_type
        self.scale_grad_by_frequency = scale_grad_by_frequency

    @property
    def last_index(self) -> int:
        return self.first_index + len(self.weight) - 1

    def update_output(self, input: Tensor) -> tuple[Tensor, Tensor]:
        rows = counting.indices(input, self.first_index, self.last_index, "index")
        if self.max_norm is not None:
            self._renormalise(rows, self.max_norm)
        return self.weight.gather(rows).view(*input.shape, self.weight.shape[1]), rows

    def update_gradients(self, input: Tensor, grad_output: Tensor, saved: Tensor) -> Tensor:
        grad = grad_output.reshape(len(saved), self.weight.shape[1])
        if self.scale_grad_by_frequency:
            grad = grad / self._frequencies(saved).gather(saved)
        if self.padding_value:
            grad = grad.masked_fill(saved.eq(self.padding_value - 1).unsqueeze(1), 0)
        self.weight.grad.scatter_add_(saved, grad)
        return input.zeros_like()

    def _frequencies(self, rows: Tensor) -> Tensor:
        one = self.weight.new_empty(1).fill_(1)
        return self.weight.new_zeros(len(self.weight), 1).scatter_add_(rows, one)

    def _renormalise(self, rows: Tensor, max_norm: float) -> None:
        norms = (self.weight.abs() ** self.norm_type).sum(1, keepdim=True) ** (1 / self.norm_type)
        too_long = norms.gt(max_norm) * self._frequencies(rows).gt(0)
        self.weight.mul_(((norms + 1e-7) ** -1 * max_norm).masked_fill(too_long.eq(0), 1))


class LookupTableMaskZero(LookupTable):
    """Also takes index 0, for padding. Its row is set to zeros on each forward pass."""

    first_index = 0

    def update_output(self, input: Tensor) -> tuple[Tensor, Tensor]:
        self.weight[0].fill_(0)
        return super().update_output(input)
