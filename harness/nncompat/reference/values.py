"""What flows between layers: a tensor, or a list of values in place of a Lua table."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from nncompat.reference.backends import Backend, get_backend
from nncompat.reference.storage import element_type
from nncompat.reference.tensors import Tensor

# Which of the two a layer gets is known only when it runs.
Value: TypeAlias = Any


def tensor(data: Any, backend: str | Backend = "numpy", dtype: DTypeLike | None = None) -> Value:
    """A copy of an array, or of nested numbers. A list of arrays gives a list of tensors."""
    if _holds_arrays(data):
        return [tensor(item, backend, dtype) for item in data]
    array = np.asarray(data, None if dtype is None else element_type(dtype))
    return Tensor.upload(array, get_backend(backend))


def _holds_arrays(data: Any) -> bool:
    if not isinstance(data, list | tuple) or not data:
        return False
    return isinstance(data[0], np.ndarray | Tensor) or _holds_arrays(data[0])


def map_tensors(function: Callable[..., Any], value: Value, *others: Value) -> Value:
    """Apply `function` to the tensors at each position of equally nested values."""
    if isinstance(value, Tensor):
        return function(value, *others)
    return [map_tensors(function, *items) for items in zip(value, *others, strict=True)]


def tensors_in(value: Value) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)
    else:
        raise TypeError(f"expected a tensor or a list of them, not {type(value).__name__}")


def zeros_like(value: Value) -> Value:
    return map_tensors(Tensor.zeros_like, value)


def add(first: Value, second: Value) -> Value:
    return map_tensors(Tensor.__add__, first, second)


def detach(value: Value) -> Value:
    """A copy of nested state that shares nothing with the step that made it."""
    return map_tensors(Tensor.clone, value)
