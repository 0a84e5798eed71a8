"""Telling the errors of code that needs a real GPU from the code's own."""

import dis
import re
import traceback

from nncompat.errors import NotSimulated, describe

# Libraries that drive a GPU by themselves, without going through PyTorch's operations.
_GPU_LIBRARIES = {
    *("triton", "cupy", "pycuda", "cuda", "pynvml", "tensorrt", "flash_attn", "xformers", "apex"),
    *("bitsandbytes", "deepspeed", "transformer_engine", "mamba_ssm", "causal_conv1d", "nvidia"),
}
_NO_GPU = re.compile(
    r"Torch not compiled with CUDA enabled|Found no NVIDIA driver|No CUDA GPUs are available"
    r"|without ATen_cuda library|not linked with support for cuda"
    r"|CUDA driver version is insufficient|type torch\.cuda\.\w+ not available"
    r"|Cannot access accelerator device when none is available"
)
_REAL_CUDA = re.compile(
    r"CUDA_HOME|libcuda|\bnvcc\b|has no attribute '_(cuda|cudnn|nccl|gather|scatter|broadcast)"
    r"|instantiate dummy base class|Torch not compiled with XPU"
    r"|with arguments from the 'CUDA'|NotSimulated: |not implemented for 'ComplexHalf'"
)


_EXTENSION_CHECK = re.compile(r"must be a CUDA tensor|Expected \S+is_cuda\(\) to be true")
_MISPLACED = re.compile(
    r"(on|at) the same device|cuda:\d+ (device type|Long) tensor|Input type \(torch\.cuda\."
    r"|Device index must not be negative"
    r"|CUDA error: (init|invalid device)|re-initialize CUDA|Expected a '\w+' device type"
)


def is_about_devices(error: BaseException) -> bool:
    return bool(_MISPLACED.search(str(error)) or _NO_GPU.search(str(error)))


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _is_from_native_code(error: BaseException) -> bool:
    """Which sees the real device. A check in Python sees the simulated one, and so is right."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    return not last or dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] != "RAISE_VARARGS"


def beyond_simulation(error: BaseException | None) -> str | None:
    """The reason, if `error` shows that the code reached for a real GPU."""
    if error is None or hasattr(error, "is_simulated"):
        return None
    if isinstance(error, NotSimulated):
        return str(error)
    frames = traceback.walk_tb(error.__traceback__)
    packages = {_package(frame.f_globals.get("__name__")) for frame, _ in frames}
    missing = _package(error.name) if isinstance(error, ImportError) else ""
    if used := sorted(_GPU_LIBRARIES & {*packages, missing}):
        return f"{used[0]} needs a real GPU, and cannot be simulated ({describe(error, 200)})"
    needs_gpu = _NO_GPU.search(str(error)) or _REAL_CUDA.search(str(error))
    is_extension = _EXTENSION_CHECK.search(str(error)) and _is_from_native_code(error)
    if needs_gpu or is_extension or missing.endswith("_cuda"):  # As extensions are named.
        return f"it needs a real GPU, and cannot be simulated ({describe(error, 200)})"
    return beyond_simulation(error.__cause__)
