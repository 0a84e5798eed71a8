"""Padding, marked by samples that are all zeros."""

from typing import Any

from nncompat.reference import values
from nncompat.reference.nn.module import Call, Module
from nncompat.reference.tensors import Tensor
from nncompat.reference.values import Value


def zero_samples(input: Value, sample_dims: int) -> Tensor:
    """A byte for each sample of the first tensor in `input`, set where it is all zeros."""
    first = next(values.tensors_in(input))
    if first.ndim - sample_dims not in (0, 1):
        raise ValueError(f"{first.ndim} dimensions are no sample of {sample_dims}, nor a batch")
    return first.ne(0).reshape(*first.shape[: first.ndim - sample_dims], -1).max(-1).eq(0)


def mask_samples(value: Value, mask: Tensor) -> Value:
    def apply(tensor: Tensor) -> Tensor:
        return tensor.masked_fill(mask.reshape(*mask.shape, *(1,) * (tensor.ndim - mask.ndim)), 0)

    return values.map_tensors(apply, value)


class MaskZero(Module):
    """Zeroes the output, and every gradient, of the samples whose input is all zeros."""

    takes = object

    def __init__(self, module: Module, sample_dims: int) -> None:
        self.module = module
        self.sample_dims = sample_dims

    def find_padding(self, input: Value) -> Tensor:
        return zero_samples(input, self.sample_dims)

    def update_output(self, input: Value) -> tuple[Value, Any]:
        mask, call = self.find_padding(input), self.module.call(input)
        return mask_samples(call.output, mask), (call, mask)

    def update_gradients(
        self, input: Value, grad_output: Value, saved: tuple[Call, Tensor]
    ) -> Value:
        call, mask = saved
        return call.backward(mask_samples(grad_output, mask))
