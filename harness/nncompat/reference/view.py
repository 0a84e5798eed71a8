"""Strided views on shared storage: the half of a tensor that needs no kernel."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import TYPE_CHECKING, Any, Self

from nncompat.reference import layout
from nncompat.reference.layout import Shape, describe, resolve
from nncompat.reference.storage import DType, Storage

if TYPE_CHECKING:
    from nncompat.reference.backends import Backend


class View:
    """An offset, a shape and strides on a storage. Everything here counts from 0."""

    __slots__ = ("__weakref__", "native", "offset", "shape", "storage", "strides")

    def __init__(self, storage: Storage, offset: int, shape: Shape, strides: Shape) -> None:
        self.storage = storage
        self.offset = offset
        self.shape = shape
        self.strides = strides
        self.native: Any = None  # The backend's own form of this view, made on first use.

    @property
    def backend(self) -> Backend:
        return self.storage.backend

    @property
    def dtype(self) -> DType:
        return self.storage.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def end(self) -> int:
        """The storage position just past the last element."""
        return self.offset + layout.span(self.shape, self.strides)

    @property
    def address(self) -> tuple[Storage, int, Shape, Shape]:
        """Equal for two views exactly when they are the same window on the same storage."""
        return self.storage, self.offset, self.shape, self.strides

    def is_contiguous(self) -> bool:
        return layout.is_contiguous(self.shape, self.strides)

    def rebind(self, storage: Storage, offset: int, shape: Shape, strides: Shape) -> Self:
        """Point this view at other elements, and follow them if they move."""
        View.__init__(self, storage, offset, shape, strides)
        return self.follow()

    def set_(self, other: View) -> Self:
        """Share `other`'s elements from now on."""
        return self.rebind(*other.follow().address)

    def follow(self) -> Self:
        """Keep viewing the same elements when flattening or conversion moves them."""
        self.storage.add_follower(self)
        return self

    def _derive(self, offset: int, shape: Shape, strides: Shape) -> Self:
        return type(self)(self.storage, offset, shape, strides)

    def as_strided(self, shape: Shape, strides: Shape, offset: int = 0) -> Self:
        """Any view of the storage. `offset` counts from the start of the storage."""
        if len(shape) != len(strides) or len(shape) > layout.MAX_RANK:
            raise ValueError(f"a view has up to {layout.MAX_RANK} sizes, and a stride for each")
        reach = offset + layout.span(shape, strides)
        if min(offset, *shape, *strides, 0) < 0 or reach > self.storage.size:
            raise ValueError(
                f"a {describe(shape)} view with strides {strides} at offset {offset} "
                f"does not fit in a storage of {self.storage.size} elements"
            )
        return self._derive(offset, tuple(shape), tuple(strides))

    def whole(self) -> Self:
        """The entire storage, as a vector."""
        return self._derive(0, (self.storage.size,), (1,))

    def view(self, *shape: int) -> Self:
        if not self.is_contiguous():
            raise ValueError("only a contiguous tensor can be viewed in another shape; use reshape")
        sizes = layout.infer_shape(shape, self.size)
        return self._derive(self.offset, sizes, layout.contiguous_strides(sizes))

    def narrow(self, dim: int, start: int, length: int) -> Self:
        shape = list(self.shape)
        dim = resolve(dim, len(shape), "dimension")
        if not 0 <= start <= start + length <= shape[dim]:
            raise IndexError(f"{length} elements from {start} do not fit in size {shape[dim]}")
        shape[dim] = length
        return self._derive(self.offset + start * self.strides[dim], tuple(shape), self.strides)

    def select(self, dim: int, index: int) -> Self:
        dim = resolve(dim, self.ndim, "dimension")
        offset = self.offset + resolve(index, self.shape[dim], "index") * self.strides[dim]
        shape = self.shape[:dim] + self.shape[dim + 1 :]
        return self._derive(offset, shape, self.strides[:dim] + self.strides[dim + 1 :])

    def unsqueeze(self, dim: int) -> Self:
        dim = resolve(dim, self.ndim + 1, "dimension")
        shape = (*self.shape[:dim], 1, *self.shape[dim:])
        return self.as_strided(shape, (*self.strides[:dim], 1, *self.strides[dim:]), self.offset)

    def permute(self, *dims: int) -> Self:
        if sorted(dims) != list(range(self.ndim)):
            raise ValueError(f"{dims} is not an order of {self.ndim} dimensions")
        shape = tuple(self.shape[dim] for dim in dims)
        return self._derive(self.offset, shape, tuple(self.strides[dim] for dim in dims))

    def transpose(self, first: int, second: int) -> Self:
        dims = list(range(self.ndim))
        dims[first], dims[second] = dims[second], dims[first]
        return self.permute(*dims)

    def t(self) -> Self:
        """The dimensions in reverse order."""
        return self._derive(self.offset, self.shape[::-1], self.strides[::-1])

    def expand(self, *shape: int) -> Self:
        strides = layout.broadcast_strides(self.shape, self.strides, shape)
        return self._derive(self.offset, shape, strides)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a zero-dim tensor has no length")
        return self.shape[0]

    def __getitem__(self, index: int) -> Self:
        return self.select(0, index)

    def __iter__(self) -> Iterator[Self]:
        if not self.shape:
            raise TypeError("iteration over a zero-dim tensor")
        return (self.select(0, index) for index in range(self.shape[0]))
