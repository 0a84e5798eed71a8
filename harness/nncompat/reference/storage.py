"""A block of elements on one backend, which any number of tensors may view."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import ref

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nncompat.reference.errors import UnsupportedType

if TYPE_CHECKING:
    from nncompat.reference.backends import Backend
    from nncompat.reference.view import View

DType = np.dtype[Any]

BYTE: DType = np.dtype(np.uint8)
LONG: DType = np.dtype(np.int64)
FLOAT: DType = np.dtype(np.float32)
DOUBLE: DType = np.dtype(np.float64)
DTYPES = (BYTE, LONG, FLOAT, DOUBLE)


def element_type(dtype: DTypeLike) -> DType:
    """The smallest of the four element types that holds `dtype` without loss."""
    given = np.dtype(dtype)
    for candidate in DTYPES:
        if np.can_cast(given, candidate) and (given.kind == "f") == (candidate.kind == "f"):
            return candidate
    raise TypeError(f"a tensor holds uint8, int64, float32 or float64, not {given}")


class Storage:
    __slots__ = ("_followers", "backend", "buffer", "dtype", "size")

    def __init__(self, backend: Backend, size: int, dtype: DType, buffer: Any = None) -> None:
        if dtype not in backend.dtypes:
            raise UnsupportedType(f"the {backend.name} device has no {dtype}")
        self.backend = backend
        self.size = size
        self.dtype = dtype
        self.buffer = backend.allocate(size, dtype) if buffer is None else buffer
        self._followers: dict[int, ref[View]] = {}

    @classmethod
    def upload(cls, backend: Backend, values: NDArray[Any]) -> Storage:
        """A new storage that holds a copy of `values`, in row-major order."""
        storage = cls(backend, values.size, element_type(values.dtype))
        backend.write(storage.buffer, np.ascontiguousarray(values, storage.dtype).reshape(-1))
        return storage

    def add_follower(self, view: View) -> None:
        # Not a WeakSet, which costs more than all else in flattening a small tensor.
        count = len(self._followers)
        if count >= 64 and count.bit_count() == 1:
            self._followers = {id(live): ref(live) for live in self.followers()}
        self._followers[id(view)] = ref(view)

    def followers(self) -> list[View]:
        """The live views that must move along when these elements move to another storage.

        They are how flattening or converting one model reaches a clone that is held elsewhere.
        """
        views = [follower() for follower in self._followers.values()]
        return [view for view in views if view is not None and view.storage is self]
