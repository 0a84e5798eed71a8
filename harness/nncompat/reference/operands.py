"""Checking a tensor's operands, so that kernels need not."""

import numpy as np

from nncompat.reference.layout import Shape
from nncompat.reference.storage import DType
from nncompat.reference.view import View


def check_backend(own: View, other: View) -> None:
    if not isinstance(other, View):
        raise TypeError(f"expected a tensor, not {type(other).__name__}")
    if other.storage.backend is not own.storage.backend:
        raise TypeError(f"tensors on {own.backend.name} and {other.backend.name} cannot mix")


def check_type(own: View, other: View, dtype: DType | None = None) -> None:
    """`other` must be on the same backend, and of `dtype` or else the same type."""
    check_backend(own, other)
    expected = own.storage.dtype if dtype is None else dtype
    if other.storage.dtype != expected:
        raise TypeError(f"a tensor of {other.dtype} is given where one of {expected} is due")


def operand(own: View, other: View | float, shape: Shape) -> View | float:
    """`other` as a kernel takes it: broadcast to `shape`, or a number of the right type."""
    if isinstance(other, View):
        check_type(own, other)
        return other if other.shape == shape else other.expand(*shape)
    if own.storage.dtype.kind == "f":
        return float(other)
    limits = np.iinfo(own.dtype)
    if not limits.min <= other <= limits.max or other != int(other):
        raise TypeError(f"{other} does not fit in a tensor of {own.dtype}")
    return int(other)
