"""NVIDIA GPUs through CuPy. `CUDA_VISIBLE_DEVICES` chooses the device."""

from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncompat.reference.backends.arrays import ArrayBackend
from nncompat.reference.errors import BackendUnavailable
from nncompat.reference.view import View

_WARPS, _LANES = 8, 32
_MOST_BLOCKS = 1024  # Enough to fill an H100, and few enough for each warp to add up their counts.
_SPAN_STEP = 256  # What a warp loads at once.
_INTEGERS = {1: "char", 4: "int", 8: "int64"}


class CuPyBackend(ArrayBackend):
    name = "cupy"

    def __init__(self) -> None:
        try:
            import cupy
        except ImportError as error:
            raise BackendUnavailable(
                f"CuPy cannot be imported ({error})",
                "On a machine with an NVIDIA GPU, install nncompat's `cupy` extra, "
                "or for CUDA 13, cupy-cuda13x.",
            ) from error
        runtime = cupy.cuda.runtime
        try:
            self.device = runtime.getDeviceProperties(runtime.getDevice())["name"].decode()
        except runtime.CUDARuntimeError as error:
            raise BackendUnavailable(
                f"CuPy finds no usable GPU ({error})",
                "Run on a machine with an NVIDIA GPU and a current driver.",
            ) from error
        self.xp = cupy
        self._kernels: dict[int, tuple[Any, Any]] = {}
        self.versions = {"cupy": cupy.__version__, "cuda": str(runtime.runtimeGetVersion())}

    def _strided(self, buffer: Any, start: int, view: View, strides: tuple[int, ...]) -> Any:
        return self.xp.ndarray(view.shape, buffer.dtype, buffer.data + start, strides)

    def write(self, buffer: Any, values: NDArray[Any]) -> None:
        buffer.set(values)

    def read(self, source: View) -> NDArray[Any]:
        values: NDArray[Any] = self._array(source).get()
        return values

    def _select_kernels(self, width: int) -> tuple[Any, Any]:
        if width not in self._kernels:
            source = files(__package__).joinpath("select.cu").read_text()
            macros = f"-DWARPS={_WARPS}", f"-DELEMENT={_INTEGERS[width]}"
            module = self.xp.RawModule(code=source, options=macros)
            self._kernels[width] = module.get_function("count"), module.get_function("compact")
        return self._kernels[width]

    def masked_select(self, source: View, mask: View) -> tuple[Any, int]:
        size, dtype = source.size, source.dtype
        if not size:
            return self.allocate(0, dtype), 0
        count, compact = self._select_kernels(dtype.itemsize)
        span = -(-size // (_MOST_BLOCKS * _WARPS * _SPAN_STEP)) * _SPAN_STEP
        blocks = -(-size // (_WARPS * span))
        counts = self.xp.empty(blocks * (1 + _WARPS), np.int64)
        launch, shared = ((blocks,), (_WARPS * _LANES,)), (counts, self._array(mask), size, span)
        count(*launch, shared)
        out = self.allocate(int(counts[:blocks].get().sum()), dtype)
        compact(*launch, (out, self._array(source), *shared))
        return out, out.size
