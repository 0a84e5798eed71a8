"""The backend protocol, and the backends that entry points provide, opened on first use."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from importlib.metadata import entry_points
from textwrap import shorten
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from nncompat.reference.errors import BackendUnavailable
from nncompat.reference.plugins import load_plugin
from nncompat.reference.storage import FLOAT, DType, Storage
from nncompat.reference.view import View


class Backend(Protocol):
    """Memory and kernels. Views arrive checked, broadcast and in range, and may be empty.

    The constructor takes no arguments, and raises `BackendUnavailable` without a device.
    """

    name: str
    device: str
    versions: dict[str, str]
    dtypes: Collection[DType]

    def allocate(self, size: int, dtype: DType) -> Any:
        """A buffer of `size` elements, not initialised."""

    def write(self, buffer: Any, values: NDArray[Any]) -> None:
        """Fill a buffer from a host vector of its size and type."""

    def read(self, source: View) -> NDArray[Any]:
        """A host copy of a contiguous view."""

    def map(self, op: str, out: View, *operands: View | float) -> None:
        """Elementwise `op`: `copy` (which converts), `sigmoid`, or the NumPy function so named."""

    def reduce(self, op: str, out: View, source: View) -> None:
        """`sum`, `max` or `min` over the last dimension, computed in the type of `out`."""

    def matmul(self, out: View, left: View, right: View) -> None:
        """The product of two matrices."""

    def gather(self, out: View, source: View, index: View) -> None:
        """`out[i] = source[index[i]]`."""

    def scatter_add(self, out: View, index: View, source: View) -> None:
        """`out[index[i]] += source[i]`."""

    def masked_select(self, source: View, mask: View) -> tuple[Any, int]:
        """A buffer of the elements of a contiguous vector that `mask` keeps, and their count."""

    def join(self, out: View, parts: Sequence[View], dim: int) -> None:
        """Optional. Copy the parts into `out`, one after the other along `dim`."""
        for slot, part in zip(slots(out, parts, dim), parts, strict=True):
            self.map("copy", slot, part)


def slots(out: View, parts: Sequence[View], dim: int) -> Iterator[View]:
    """Where `join` puts each part."""
    start = 0
    for part in parts:
        yield out.narrow(dim, start, part.shape[dim])
        start += part.shape[dim]


@cache
def registered_backends() -> dict[str, type[Backend]]:
    """Every installed backend, whether or not it works here. NumPy, the baseline, is first."""
    entries = sorted(entry_points(group="nncompat.backends"), key=lambda e: e.name != "numpy")
    return {entry.name: load_plugin(entry, Backend, optional={"join"}) for entry in entries}


def get_backend(backend: str | Backend) -> Backend:
    return _open(backend) if isinstance(backend, str) else backend


@cache
def _open(name: str) -> Backend:
    known = registered_backends()
    if name not in known:
        raise ValueError(f"unknown backend {name!r}; choose from {', '.join(known)}")
    backend = known[name]()
    probe(backend)
    return backend


def probe(backend: Backend) -> None:
    """Run one kernel. A driver can list a device and then fail to compile for it."""
    remedy = "Update or reinstall the device's driver, or choose another device."
    try:
        pair = View(Storage.upload(backend, np.array([1, 2], FLOAT)), 0, (2,), (1,))
        backend.map("add", pair, pair, 0.5)
        result = backend.read(pair).tolist()
    except BackendUnavailable:
        raise
    except Exception as error:
        detail = shorten(f"{type(error).__name__}: {error}", 400)  # A build log fills pages.
        reason = f"{backend.device} cannot run a kernel: {detail}"
        raise BackendUnavailable(reason, remedy) from error
    if result != [1.5, 2.5]:
        raise BackendUnavailable(f"{backend.device} computes [1, 2] + 0.5 as {result}", remedy)
