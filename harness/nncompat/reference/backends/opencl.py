"""Any OpenCL 1.2 device through pyopencl. `PYOPENCL_CTX` chooses the device."""

import struct
import warnings
from functools import lru_cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncompat.reference.backends import Backend
from nncompat.reference.errors import BackendUnavailable
from nncompat.reference.layout import MAX_RANK, Shape, collapse
from nncompat.reference.storage import BYTE, DOUBLE, DTYPES, FLOAT, LONG, DType, Storage
from nncompat.reference.view import View

_C_TYPES = {BYTE: "uchar", LONG: "long", FLOAT: "float", DOUBLE: "double"}
_OPS = (
    *("copy", "where", "add", "subtract", "multiply", "divide", "power"),
    *("equal", "not_equal", "greater", "absolute", "sign", "exp", "log", "tanh", "sigmoid", "sqrt"),
    *("sum", "max", "min"),
)
_OP_CODES = {op: code for code, op in enumerate(_OPS)}
_CONSTANT = len(DTYPES)  # The type code of an operand that is a number and not a view.
_REDUCE_CHUNK = 256
_SELECT_CHUNK = 4096
_INSTALL = (
    "Install nncompat's `opencl` extra and a driver: your GPU's, or for the CPU "
    "`apt install pocl-opencl-icd`. PYOPENCL_CTX chooses among several devices."
)


@lru_cache(maxsize=4096)
def _pack(type_code: int, offset: int, shape: Shape, strides: Shape) -> bytes:
    """The kernels' `View` struct."""
    sizes, steps = collapse(shape, strides)
    padding = (0,) * (MAX_RANK - len(sizes))
    fields = (type_code, offset, len(sizes), *sizes, *padding, *steps, *padding)
    return struct.pack(f"{len(fields)}q", *fields)


def _arguments(view: View) -> tuple[Any, bytes]:
    if view.native is None:
        code = DTYPES.index(view.dtype)
        view.native = view.storage.buffer, _pack(code, view.offset, view.shape, view.strides)
    arguments: tuple[Any, bytes] = view.native
    return arguments


def _constant(value: float, dtype: DType) -> tuple[None, bytes]:
    """A number travels in the offset field, as the bits of the kernel's own type."""
    with np.errstate(over="ignore"):
        bits = np.array(value, dtype).tobytes().ljust(8, b"\0")
    return None, _pack(_CONSTANT, struct.unpack("q", bits)[0], (), ())


class OpenCLBackend(Backend):
    name = "opencl"

    def __init__(self) -> None:
        try:
            import pyopencl
        except ImportError as error:
            raise BackendUnavailable(f"pyopencl cannot be imported ({error})", _INSTALL) from error
        self._cl: Any = pyopencl
        try:
            device = pyopencl.choose_devices(interactive=False)[0]
            self._context = pyopencl.Context([device])
        except (pyopencl.Error, RuntimeError) as error:
            raise BackendUnavailable(f"no OpenCL device opens ({error})", _INSTALL) from error
        self._queue = pyopencl.CommandQueue(self._context)
        self._kernels: dict[DType, dict[str, Any]] = {}
        # One group size for every launch: PoCL compiles a kernel again for each new size.
        self._group = min(64, device.max_work_group_size)
        self.device = device.name.strip()
        self.versions = {"pyopencl": pyopencl.VERSION_TEXT, "driver": device.driver_version}
        self.dtypes = {t for t in DTYPES if t != DOUBLE or "cl_khr_fp64" in device.extensions}

    def _build(self, dtype: DType) -> dict[str, Any]:
        """The kernels that compute in `dtype`. The driver caches the program on disk."""
        macros = {
            "T": _C_TYPES[dtype],
            "FLOATING": int(dtype.kind == "f"),
            "HAS_DOUBLE": int(DOUBLE in self.dtypes),
            "MAX_RANK": MAX_RANK,
            "TYPE_CONSTANT": _CONSTANT,
            **{f"TYPE_{_C_TYPES[t].upper()}": code for code, t in enumerate(DTYPES)},
            **{f"OP_{op.upper()}": code for op, code in _OP_CODES.items()},
        }
        source = "".join(f"#define {name} {value}\n" for name, value in macros.items())
        source += files(__package__).joinpath("kernels.cl").read_text()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", self._cl.CompilerWarning)
            program = self._cl.Program(self._context, source).build()
        return {kernel.function_name: kernel for kernel in program.all_kernels()}

    def _launch(self, name: str, dtype: DType, items: int, *arguments: Any) -> None:
        """Run a kernel on `items` work items. Integer arguments are passed as longs."""
        if not items:
            return
        if dtype not in self._kernels:
            self._kernels[dtype] = self._build(dtype)
        kernel = self._kernels[dtype][name]
        for position, value in enumerate((items, *arguments)):
            kernel.set_arg(position, struct.pack("q", value) if isinstance(value, int) else value)
        rounded = -(-items // self._group) * self._group
        self._cl.enqueue_nd_range_kernel(self._queue, kernel, (rounded,), (self._group,))

    def _vector(self, size: int, dtype: DType) -> View:
        return View(Storage(self, size, dtype), 0, (size,), (1,))

    def allocate(self, size: int, dtype: DType) -> Any:
        size_in_bytes = max(size, 1) * dtype.itemsize  # OpenCL has no empty buffer.
        return self._cl.Buffer(self._context, self._cl.mem_flags.READ_WRITE, size_in_bytes)

    def write(self, buffer: Any, values: NDArray[Any]) -> None:
        if values.size:
            self._cl.enqueue_copy(self._queue, buffer, values)

    def read(self, source: View) -> NDArray[Any]:
        values = np.empty(source.shape, source.dtype)
        if values.size:
            start = source.offset * values.itemsize
            self._cl.enqueue_copy(self._queue, values, source.storage.buffer, src_offset=start)
        return values

    def map(self, op: str, out: View, *operands: View | float) -> None:
        compares = op in ("equal", "not_equal", "greater")
        dtype = operands[0].dtype if compares and isinstance(operands[0], View) else out.dtype
        arguments = [*_arguments(out)]
        for operand in (*operands, out, out)[:3]:  # The kernel reads only those that `op` takes.
            if isinstance(operand, View):
                arguments += _arguments(operand)
            else:
                arguments += _constant(operand, dtype)
        self._launch("map", dtype, out.size, _OP_CODES[op], *arguments)

    def reduce(self, op: str, out: View, source: View) -> None:
        # A tree of short sums: parallel, and as accurate as NumPy's pairwise sum.
        length = source.shape[-1]
        parts = -(-length // _REDUCE_CHUNK)
        partial = out if parts == 1 else self._vector(out.size * parts, out.dtype)
        arguments = (*_arguments(partial), *_arguments(source), length, _REDUCE_CHUNK)
        self._launch("reduce", out.dtype, partial.size, _OP_CODES[op], *arguments)
        if parts > 1:
            self.reduce(op, out, partial.view(out.size, parts))

    def matmul(self, out: View, left: View, right: View) -> None:
        factors = [x for m in (left, right) for x in (m.storage.buffer, m.offset, *m.strides)]
        self._launch("matmul", out.dtype, out.size, *_arguments(out), *factors, *right.shape)

    def gather(self, out: View, source: View, index: View) -> None:
        if out.size:
            arguments = (*_arguments(out), *_arguments(source), *_arguments(index))
            self._launch("gather", out.dtype, out.size, *arguments, out.size // len(out))

    def scatter_add(self, out: View, index: View, source: View) -> None:
        if source.size:
            arguments = (*_arguments(out), *_arguments(source), *_arguments(index))
            self._launch(
                "scatter_add", out.dtype, source.size // len(index), *arguments, len(index)
            )

    def scan_mask(self, mask: View) -> View:
        """For each chunk of `mask`, how many elements are set before it; and last, the total."""
        chunks = -(-mask.size // _SELECT_CHUNK)
        offsets = self._vector(chunks + 1, LONG)
        flags = (mask.storage.buffer, mask.offset, mask.size, _SELECT_CHUNK)
        self._launch("count_chunks", LONG, chunks, offsets.storage.buffer, *flags)
        self._launch("scan", LONG, 1, offsets.storage.buffer, chunks)
        return offsets

    def masked_select(self, source: View, mask: View) -> tuple[Any, int]:
        offsets = self.scan_mask(mask)
        count = int(self.read(offsets[-1]))
        out = self.allocate(count, source.dtype)
        arguments = (out, offsets.storage.buffer, source.storage.buffer, source.offset)
        flags = (mask.storage.buffer, mask.offset, mask.size, _SELECT_CHUNK)
        self._launch("compact", source.dtype, len(offsets) - 1, *arguments, *flags)
        return out, count
