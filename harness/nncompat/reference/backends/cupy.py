"""NVIDIA GPUs through CuPy. `CUDA_VISIBLE_DEVICES` chooses the device."""

from typing import Any

from numpy.typing import NDArray

from nncompat.reference.backends.arrays import ArrayBackend
from nncompat.reference.errors import BackendUnavailable
from nncompat.reference.view import View


class CuPyBackend(ArrayBackend):
    name = "cupy"

    def __init__(self) -> None:
        try:
            import cupy
        except ImportError as error:
            raise BackendUnavailable(
                f"CuPy cannot be imported ({error})",
                "On a machine with an NVIDIA GPU, install nncompat's `cupy` extra.",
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
        self.versions = {"cupy": cupy.__version__, "cuda": str(runtime.runtimeGetVersion())}

    def _strided(self, buffer: Any, start: int, view: View, strides: tuple[int, ...]) -> Any:
        return self.xp.ndarray(view.shape, buffer.dtype, buffer.data + start, strides)

    def write(self, buffer: Any, values: NDArray[Any]) -> None:
        buffer.set(values)

    def read(self, source: View) -> NDArray[Any]:
        values: NDArray[Any] = self._array(source).get()
        return values
