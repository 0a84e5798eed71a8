"""Which elements of a storage a set of views uses."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nncompat.reference import layout
from nncompat.reference.storage import Storage
from nncompat.reference.view import View

V = TypeVar("V", bound=View)


def by_storage(views: Iterable[V]) -> dict[Storage, list[V]]:
    """The views of each storage, with storages in the order in which they are first met."""
    groups: dict[Storage, list[V]] = {}
    for view in views:
        groups.setdefault(view.storage, []).append(view)
    return groups


def window(vector: NDArray[Any], view: View, start: int = 0) -> NDArray[Any]:
    """Lay `view` over a host vector that stands for its storage from position `start` on."""
    strides = tuple(stride * vector.itemsize for stride in view.strides)
    offset = (view.offset - start) * vector.itemsize
    return np.ndarray(view.shape, vector.dtype, vector, offset, strides)


class Footprint:
    """The range `start:stop` of a storage, and if the views leave holes, a mask of what is used."""

    __slots__ = ("mask", "start", "stop")

    def __init__(self, views: Sequence[View]) -> None:
        ordered = sorted(views, key=attrgetter("offset")) if len(views) > 1 else views
        self.start = self.stop = ordered[0].offset
        solid = True
        for view in ordered:
            solid = solid and view.offset <= self.stop and layout.is_dense(view.shape, view.strides)
            self.stop = max(self.stop, view.end)
        self.mask: NDArray[np.bool_] | None = None if solid else self.mark(views)
        if self.mask is not None and self.mask.all():
            self.mask = None

    def mark(self, views: Iterable[View]) -> NDArray[np.bool_]:
        """For each element of the range, whether one of `views` uses it."""
        mask = np.zeros(self.stop - self.start, np.bool_)
        for view in views:
            window(mask, view, self.start)[...] = True
        return mask

    @property
    def size(self) -> int:
        return self.stop - self.start if self.mask is None else int(np.count_nonzero(self.mask))
