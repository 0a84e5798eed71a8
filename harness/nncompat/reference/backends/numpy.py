"""The host backend, and the baseline that the others are compared with."""

import platform
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncompat.reference.backends import slots
from nncompat.reference.backends.arrays import ArrayBackend
from nncompat.reference.parallel import MIN_ELEMENTS, split, thread_map
from nncompat.reference.view import View

_CHUNK = 1 << 17  # A chunk's mask, positions and values stay in the processor's cache.


class NumPyBackend(ArrayBackend):
    name = "numpy"
    xp = np

    def __init__(self) -> None:
        self.device = f"{platform.machine()} CPU"
        self.versions = {"numpy": np.__version__}

    def _strided(self, buffer: Any, start: int, view: View, strides: tuple[int, ...]) -> Any:
        return np.ndarray(view.shape, buffer.dtype, buffer, start, strides)

    def write(self, buffer: Any, values: NDArray[Any]) -> None:
        buffer[...] = values

    def read(self, source: View) -> NDArray[Any]:
        return np.array(self._array(source))

    def join(self, out: View, parts: Sequence[View], dim: int) -> None:
        sources = list(map(self._array, parts))
        if out.size < MIN_ELEMENTS:
            np.concatenate(sources, dim, out=self._array(out))
            return
        pieces = []
        for slot, source in zip(map(self._array, slots(out, parts, dim)), sources, strict=True):
            cuts = split(len(slot), max(1, slot.size // MIN_ELEMENTS))
            pieces += [(slot[start:stop], source[start:stop]) for start, stop in cuts]
        thread_map(lambda piece: np.copyto(*piece), pieces, out.size)

    def masked_select(self, source: View, mask: View) -> tuple[Any, int]:
        # `values[mask]` branches on each element. Positions and `take` do not, and split well.
        values, flags = self._array(source), self._array(mask)
        if values.size <= _CHUNK:
            kept = values.take((flags != 0).nonzero()[0])
            return kept, kept.size
        chunks = [slice(start, start + _CHUNK) for start in range(0, values.size, _CHUNK)]
        counts = [int(np.count_nonzero(flags[chunk])) for chunk in chunks]
        offsets = [0, *accumulate(counts)]
        out = np.empty(offsets[-1], values.dtype)

        def compact(number: int) -> None:
            chunk, slot = chunks[number], out[offsets[number] : offsets[number + 1]]
            if slot.size == values[chunk].size:
                slot[...] = values[chunk]
            elif slot.size:
                # Every position is in range; the default mode would copy `slot` to check that.
                values[chunk].take(np.flatnonzero(flags[chunk] != 0), out=slot, mode="wrap")

        thread_map(compact, range(len(chunks)), values.size)
        return out, out.size
