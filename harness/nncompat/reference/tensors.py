"""Tensors: views that compute."""

from __future__ import annotations

from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nncompat.reference import layout
from nncompat.reference.backends import Backend, get_backend
from nncompat.reference.layout import Shape, describe, resolve
from nncompat.reference.operands import check_backend, check_type, operand
from nncompat.reference.storage import BYTE, LONG, DType, Storage, element_type
from nncompat.reference.view import View

_FLOAT_ONLY = frozenset({"exp", "log", "tanh", "sigmoid", "sqrt", "divide", "power"})
_COMPARISONS = frozenset({"equal", "not_equal", "greater"})


class Tensor(View):
    """Operands must share a backend and an element type: nothing moves or converts silently."""

    __slots__ = ()
    __array_ufunc__ = None  # `array * tensor` must not quietly compute on the host.

    @staticmethod
    def empty(shape: Shape, dtype: DType, backend: Backend) -> Tensor:
        strides = layout.contiguous_strides(shape)
        return Tensor(Storage(backend, prod(shape), dtype), 0, shape, strides)

    @staticmethod
    def upload(array: NDArray[Any], backend: Backend) -> Tensor:
        strides = layout.contiguous_strides(array.shape)
        return Tensor(Storage.upload(backend, array), 0, array.shape, strides)

    def _derive(self, offset: int, shape: Shape, strides: Shape) -> Any:
        return Tensor(self.storage, offset, shape, strides)  # A parameter's view is no parameter.

    def new_empty(self, *shape: int) -> Tensor:
        return Tensor.empty(shape, self.storage.dtype, self.storage.backend)

    def new_zeros(self, *shape: int) -> Tensor:
        return self.new_empty(*shape).fill_(0)

    def zeros_like(self) -> Tensor:
        return self.new_zeros(*self.shape)

    def arange(self, count: int) -> Tensor:
        """The integers below `count`, on this tensor's backend."""
        return Tensor.upload(np.arange(count, dtype=LONG), self.backend)

    # Copies

    def numpy(self) -> NDArray[Any]:
        """A copy on the host."""
        return self.backend.read(self.contiguous())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(), dtype)

    def item(self) -> float:
        value: float = self.numpy().item()
        return value

    def __float__(self) -> float:
        return float(self.item())

    def __bool__(self) -> bool:
        return bool(self.item())

    def clone(self) -> Tensor:
        return self.new_empty(*self.shape).copy_(self)

    def contiguous(self) -> Tensor:
        return self if self.is_contiguous() else self.clone()

    def reshape(self, *shape: int) -> Tensor:
        return self if shape == self.shape else self.contiguous().view(*shape)

    def to(self, backend: str | Backend | None = None, dtype: DTypeLike | None = None) -> Tensor:
        """This tensor on another backend or in another type; itself if nothing changes."""
        target = get_backend(backend or self.backend)
        element = self.dtype if dtype is None else element_type(dtype)
        if target is not self.backend:
            return Tensor.upload(self.numpy().astype(element, copy=False), target)
        if element != self.dtype:
            return Tensor.empty(self.shape, element, target).copy_(self)
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copy the whole storage once, so that views of one storage still share it."""
        if id(self.storage) not in memo:
            memo[id(self.storage)] = self.whole().clone().storage
        return type(self)(memo[id(self.storage)], self.offset, self.shape, self.strides)

    def __repr__(self) -> str:
        values = np.array2string(self.numpy(), separator=", ", prefix="tensor(")
        return f"tensor({values}, dtype={self.dtype}, backend={self.backend.name!r})"

    # Elementwise

    def _unaliased(self, source: Tensor) -> Tensor:
        """`source`, or a copy if writing this tensor could change it while it is read."""
        if source.storage is not self.storage or source.address == self.address:
            return source
        return source.clone() if source.offset < self.end and self.offset < source.end else source

    def _map(self, op: str, *operands: View | float) -> Tensor:
        dtype, backend = self.storage.dtype, self.storage.backend
        if op in _FLOAT_ONLY and dtype.kind != "f":
            raise TypeError(f"{op} needs a floating-point tensor, not {dtype}")
        out = Tensor.empty(self.shape, BYTE if op in _COMPARISONS else dtype, backend)
        backend.map(op, out, self, *operands)
        return out

    def _combine(self, op: str, other: Tensor | float) -> Tensor:
        own = self
        if isinstance(other, Tensor) and other.shape != self.shape:
            own = self.expand(*np.broadcast_shapes(self.shape, other.shape))
        return own._map(op, operand(own, other, own.shape))

    def _update(self, op: str, other: Tensor | float) -> Self:
        if 0 in self.strides and 0 in layout.collapse(self.shape, self.strides)[1]:
            raise ValueError("an expanded tensor cannot be updated in place")
        other = self._unaliased(other) if isinstance(other, Tensor) else other
        self.storage.backend.map(op, self, self, operand(self, other, self.shape))
        return self

    def copy_(self, source: Tensor) -> Self:
        """Overwrite the elements with `source`, converting its type."""
        check_backend(self, source)
        source = self._unaliased(source)
        source = source if source.shape == self.shape else source.expand(*self.shape)
        self.storage.backend.map("copy", self, source)
        return self

    def fill_(self, value: float) -> Self:
        self.storage.backend.map("copy", self, operand(self, value, self.shape))
        return self

    def add_(self, other: Tensor | float) -> Self:
        return self._update("add", other)

    def sub_(self, other: Tensor | float) -> Self:
        return self._update("subtract", other)

    def mul_(self, other: Tensor | float) -> Self:
        return self._update("multiply", other)

    def __add__(self, other: Tensor | float) -> Tensor:
        return self._combine("add", other)

    def __sub__(self, other: Tensor | float) -> Tensor:
        return self._combine("subtract", other)

    def __mul__(self, other: Tensor | float) -> Tensor:
        return self._combine("multiply", other)

    def __truediv__(self, other: Tensor | float) -> Tensor:
        return self._combine("divide", other)

    def __pow__(self, other: Tensor | float) -> Tensor:
        return self._combine("power", other)

    def __rsub__(self, other: float) -> Tensor:
        return self.new_empty().fill_(other) - self

    def __neg__(self) -> Tensor:
        return self * -1

    __radd__, __rmul__ = __add__, __mul__
    __iadd__, __isub__, __imul__ = add_, sub_, mul_

    def exp(self) -> Tensor:
        return self._map("exp")

    def log(self) -> Tensor:
        return self._map("log")

    def tanh(self) -> Tensor:
        return self._map("tanh")

    def sigmoid(self) -> Tensor:
        return self._map("sigmoid")

    def sqrt(self) -> Tensor:
        return self._map("sqrt")

    def abs(self) -> Tensor:
        return self._map("absolute")

    def sign(self) -> Tensor:
        return self._map("sign")

    def eq(self, other: Tensor | float) -> Tensor:
        """A byte mask, as from `ne` and `gt`."""
        return self._combine("equal", other)

    def ne(self, other: Tensor | float) -> Tensor:
        return self._combine("not_equal", other)

    def gt(self, other: Tensor | float) -> Tensor:
        return self._combine("greater", other)

    def masked_fill(self, mask: Tensor, value: float) -> Tensor:
        """A copy with `value` wherever the byte mask is set."""
        check_type(self, mask, BYTE)
        out = self.new_empty(*self.shape)
        filler = operand(self, value, self.shape)
        self.backend.map("where", out, mask.expand(*self.shape), filler, self)
        return out

    # Reductions and indexing

    def _reduce(self, op: str, dim: int | None, keepdim: bool) -> Tensor:
        if dim is None:
            return self.reshape(self.size)._reduce(op, 0, keepdim=False)
        dim = resolve(dim, self.ndim, "dimension")
        source = self.permute(*(d for d in range(self.ndim) if d != dim), dim)
        counts = op == "sum" and self.dtype.kind != "f"
        out = Tensor.empty(source.shape[:-1], LONG if counts else self.dtype, self.backend)
        if self.shape[dim]:
            self.backend.reduce(op, out, source)
        elif op == "sum":
            out.fill_(0)
        else:
            raise ValueError(f"an empty dimension has no {op}")
        return out.unsqueeze(dim) if keepdim else out

    def sum(self, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """Integers, and so the counts of masks, are summed in int64."""
        return self._reduce("sum", dim, keepdim)

    def max(self, dim: int | None = None, keepdim: bool = False) -> Tensor:
        return self._reduce("max", dim, keepdim)

    def min(self, dim: int | None = None, keepdim: bool = False) -> Tensor:
        return self._reduce("min", dim, keepdim)

    def __matmul__(self, other: Tensor) -> Tensor:
        check_type(self, other)
        if self.ndim != 2 or other.ndim != 2 or self.shape[1] != other.shape[0]:
            raise ValueError(f"cannot multiply {describe(self.shape)} by {describe(other.shape)}")
        out = self.new_empty(self.shape[0], other.shape[1])
        self.storage.backend.matmul(out, self, other)
        return out

    def _check_rows(self, index: Tensor) -> None:
        check_type(self, index, LONG)
        if index.ndim != 1:
            raise ValueError(f"an index is a vector, not {describe(index.shape)}")
        if index.size and not 0 <= index.min().item() <= index.max().item() < len(self):
            raise IndexError(f"an index is out of range for {len(self)} rows")

    def gather(self, index: Tensor) -> Tensor:
        """The rows that `index` lists."""
        self._check_rows(index)
        out = self.new_empty(len(index), *self.shape[1:])
        self.backend.gather(out, self, index)
        return out

    def scatter_add_(self, index: Tensor, rows: Tensor) -> Self:
        """Add each of `rows` to the row that `index` names. Repeated indices add up."""
        self._check_rows(index)
        check_type(self, rows)
        rows = self._unaliased(rows).expand(len(index), *self.shape[1:])
        self.backend.scatter_add(self, index, rows)
        return self

    def masked_select(self, mask: Tensor) -> Tensor:
        """The elements where the byte mask is set, as a vector in row-major order."""
        check_type(self, mask, BYTE)
        mask = mask if mask.shape == self.shape else mask.expand(*self.shape)
        vectors = (x.reshape(self.size).contiguous() for x in (self, mask))
        buffer, count = self.backend.masked_select(*vectors)
        return Tensor(Storage(self.backend, count, self.dtype, buffer), 0, (count,), (1,))
