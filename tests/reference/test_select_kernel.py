"""CuPy's masked select, with NumPy for CuPy and its kernels compiled for the CPU."""

import ctypes
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from nncompat import reference
from nncompat.reference.backends import cupy
from nncompat.reference.backends.numpy import NumPyBackend

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("g++"), reason="it needs Linux and g++"
)


class Array(np.ndarray):
    get = np.ndarray.copy


def compile_module(folder, code, options):
    shim, built = Path(__file__).with_name("cuda_on_the_cpu.h"), folder / f"{options[-1]}.so"
    command = ["g++", "-O1", "-shared", "-fPIC", "-include", shim, *options, "-o", built]
    subprocess.run([*command, "-xc++", "-"], input=code, text=True, check=True)
    library = ctypes.CDLL(built)

    def launch(name, grid, block, arguments):
        assert block == (256,)
        words = (each if isinstance(each, int) else each.ctypes.data for each in arguments)
        library.launch(library[name], *grid, (ctypes.c_long * 6)(*words))

    return SimpleNamespace(get_function=lambda name: partial(launch, name))


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    backend = NumPyBackend()
    backend.xp = SimpleNamespace(
        empty=lambda size, dtype: np.full(size, 99, dtype).view(Array),
        RawModule=partial(compile_module, tmp_path_factory.mktemp("kernels")),
    )
    backend._kernels = {}
    for name in "masked_select", "_select_kernels":
        setattr(backend, name, partial(getattr(cupy.CuPyBackend, name), backend))
    return backend


@pytest.mark.parametrize(
    ("size", "share", "dtype"),
    [
        (0, 1, "float32"),
        (1, 1, "float32"),
        (255, 0.5, "uint8"),
        (2049, 0, "float32"),
        (2049, 1, "int64"),
        (4097, 0.5, "float64"),
        (140_001, 0.5, "float32"),  # More blocks than a warp has lanes, and two loads a warp.
    ],
)
def test_it_keeps_what_numpy_keeps(emulated, monkeypatch, size, share, dtype):
    monkeypatch.setattr(cupy, "_MOST_BLOCKS", 40)
    rng = np.random.default_rng(0)
    values = rng.integers(1 << 40, size=size + 3).astype(dtype)
    mask = (rng.random(size + 3) < share) * rng.integers(1, 256, size + 3, np.uint8)
    source, flags = (t.narrow(0, 3, size) for t in reference.tensor([values, mask], emulated))
    np.testing.assert_array_equal(source.masked_select(flags).numpy(), values[3:][mask[3:] != 0])
