"""The kernels of any library with NumPy's interface."""

from abc import abstractmethod
from functools import lru_cache
from typing import Any

import numpy as np

from nncompat.reference.backends import Backend
from nncompat.reference.storage import DTYPES, DType
from nncompat.reference.view import View

# A device kernel overflows to infinity without a warning, and so must these.
_silently = np.errstate(all="ignore")


@lru_cache(maxsize=4096)
def _in_bytes(strides: tuple[int, ...], width: int) -> tuple[int, ...]:
    return tuple(stride * width for stride in strides)


class ArrayBackend(Backend):
    xp: Any
    dtypes = frozenset(DTYPES)

    @abstractmethod
    def _strided(self, buffer: Any, start: int, view: View, strides: tuple[int, ...]) -> Any:
        """The library's array over `buffer`, with `start` and `strides` in bytes."""

    def _array(self, view: View) -> Any:
        if view.native is None:
            width = view.storage.dtype.itemsize
            start = 0 if 0 in view.shape else view.offset * width
            strides = _in_bytes(view.strides, width)
            view.native = self._strided(view.storage.buffer, start, view, strides)
        return view.native

    def allocate(self, size: int, dtype: DType) -> Any:
        return self.xp.empty(size, dtype)

    @_silently
    def map(self, op: str, out: View, *operands: View | float) -> None:
        xp, result = self.xp, self._array(out)
        arrays = [self._array(x) if isinstance(x, View) else x for x in operands]
        if op == "copy":
            result[...] = arrays[0]
        elif op == "where":
            result[...] = xp.where(*arrays)
        elif op == "sigmoid":
            xp.reciprocal(1 + xp.exp(-arrays[0]), out=result)
        else:
            getattr(xp, op)(*arrays, out=result)

    @_silently
    def reduce(self, op: str, out: View, source: View) -> None:
        options = {"dtype": out.dtype} if op == "sum" else {}
        self._array(out)[...] = getattr(self._array(source), op)(axis=-1, **options)

    @_silently
    def matmul(self, out: View, left: View, right: View) -> None:
        self.xp.matmul(self._array(left), self._array(right), out=self._array(out))

    def gather(self, out: View, source: View, index: View) -> None:
        self._array(out)[...] = self._array(source)[self._array(index)]

    @_silently
    def scatter_add(self, out: View, index: View, source: View) -> None:
        self.xp.add.at(self._array(out), self._array(index), self._array(source))

    def masked_select(self, source: View, mask: View) -> tuple[Any, int]:
        kept = self._array(source)[self._array(mask) != 0]
        return kept, kept.size
