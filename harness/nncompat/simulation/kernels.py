"""Kernels that only one side has. The tables follow the dtypes in PyTorch's own OpInfo tests."""

import re
from collections.abc import Callable
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from nncompat.frameworks.torch.halves import HALF, in_float32
from nncompat.simulation import session, stacks, strays
from nncompat.simulation.marks import CUDA, device_of

# Calls that may lead to the ATen operations below.
SUSPECTS = re.compile(
    r"(add|badd)?b?m[mv]_?|(__r?|linalg_|chain_)?matmul(__)?|v?dot|inner|(bi)?linear|einsum"
    r"|tensordot|(linalg_)?(multi_dot|matrix_power)|conv.*|.*(max|avg)_pool.*|interpolate"
    r"|histc|histogram(dd)?|angle|igammac?|grid_sample|local_response_norm"
)
_NO_INTEGERS = re.compile(
    r"(add|badd)?b?m[mv]_?|v?dot|_trilinear|convolution|(max|avg)_pool[23]d.*|_?upsample_bi.*"
)
_NO_HALF = {"angle", "histc", "igamma", "igammac"}
_CPU_ONLY = {
    "histogram",
    "_histogramdd_bin_edges",
    "_histogramdd_from_bin_cts",
    "_histogramdd_from_bin_tensors",
}
# Those that the documentation of `use_deterministic_algorithms` lists in every release.
_NONDETERMINISTIC = re.compile(r"AvgPool3D|AdaptiveAvgPool[23]D|AdaptiveMaxPool2D|GridSampler")
_CUDA_ONLY_IN_HALF = re.compile(
    r"avg_pool3d|multi(label)?_margin_loss|rrelu_?|polygamma_?|round_?|interpolate"
    r"|local_response_norm|lp_pool3d|_sample_dirichlet|_standard_gamma"
)


def may_be_missing(name: str, operand: Tensor) -> bool:
    is_odd = operand.dtype in HALF if name in _NO_HALF else not operand.is_floating_point()
    return (is_odd or name.startswith("histogram")) and device_of(operand) is CUDA


def report_cpu_only(op: str) -> None:
    message = f"Could not run '{op}' with arguments from the 'CUDA' backend"
    strays.report_call(NotImplementedError(message), "Run it on the CPU.")


def require_kernel(op: str, operand: Tensor) -> None:
    is_integer = not (operand.is_floating_point() or operand.is_complex())
    if op in _CPU_ONLY:
        report_cpu_only(f"aten::{op}")
    elif (is_integer and _NO_INTEGERS.fullmatch(op)) or (op in _NO_HALF and operand.dtype in HALF):
        kind = operand.type().rpartition(".")[2].removesuffix("Tensor")
        error = NotImplementedError(f"\"{op}_cuda\" not implemented for '{kind}'")
        strays.report_call(error, "Convert its operands with .float().")


def must_be_deterministic() -> bool:
    is_lenient = torch.is_deterministic_algorithms_warn_only_enabled()
    return torch.are_deterministic_algorithms_enabled() and not is_lenient


def not_deterministic(name: str) -> tuple[Exception, str]:
    """The error, and its fix."""
    error = RuntimeError(f"{name} does not have a deterministic implementation on CUDA")
    return error, "Compute it another way, or give use_deterministic_algorithms warn_only=True."


def require_deterministic(results: list[Tensor]) -> None:
    """Under `use_deterministic_algorithms`, CUDA refuses the derivatives that add with atomics."""
    for result in results:
        node = result.grad_fn.name() if result.grad_fn else ""
        if _NONDETERMINISTIC.match(node) and device_of(result) is CUDA:
            strays.report_in_backward([result], *not_deterministic(node), stacks.capture(1))


def report_mixed_types(expected: torch.dtype, found: torch.dtype) -> None:
    if expected in HALF:  # Any other pair raises on the CPU too.
        error = RuntimeError(f"expected scalar type {expected} but found {found}")
        strays.report_call(error, "Cast the input to the weights' type, and the result back.")


def _listed(value: Any) -> list[int]:
    return [] if value is None else [value] if isinstance(value, int) else list(value)


def _fft_in_half(name: str, func: Callable[..., Any], args: Any, kwargs: Any) -> Tensor:
    """Computed in float32. cuFFT takes half precision only where each length is a power of two."""
    signal, *rest = args or (kwargs.pop("input"),)
    wide = signal.to(torch.complex64 if signal.is_complex() else torch.float32)
    result: Tensor = func(wide, *rest, **kwargs)
    options = dict(zip(("s", "dim"), rest, strict=False)) | kwargs
    sizes, dims = _listed(options.get("n", options.get("s"))), _listed(options.get("dim"))
    rank = {"2": 2, "n": len(sizes) or signal.ndim}.get(name[-1], 1)
    whole = signal if re.match("fft_(r|ih)fft", name) else result  # The other may hold only half.
    for dim, size in zip_longest(dims or range(-rank, 0), sizes, fillvalue=-1):
        if (size if size > 0 else whole.size(dim)).bit_count() > 1:
            error = RuntimeError(
                "cuFFT only supports dimensions whose sizes are powers of two when computing in "
                "half precision"
            )
            strays.report_call(error, "Convert its input with .float(), or pad it.")
    return result.to(torch.complex32 if result.is_complex() else torch.float16)


def without_cpu_kernel(
    error: RuntimeError, name: str, func: Callable[..., Any], args: Any, kwargs: Any
) -> Any:
    """The result of a call that a GPU can run and the CPU cannot. Any other error is raised."""
    text = str(error)
    if "with arguments from the 'CPU' backend" in text:
        session.current().refuse(f"{name}, which has no CPU kernel,")
    if re.search("No viable backend|No available kernel", text):  # Only CUDA's were allowed.
        with sdpa_kernel(SDPBackend.MATH):
            return func(*args, **kwargs)
    if "keyword argument `driver=` is only supported on CUDA" in text:
        return func(*args, **{**kwargs, "driver": None})
    if name == "histc" and "not implemented for" in text and not args[0].is_floating_point():
        return func(args[0].double(), *args[1:], **kwargs).to(args[0].dtype)
    if re.search(r"not implemented for '(Half|BFloat16)'", text):
        if _CUDA_ONLY_IN_HALF.fullmatch(name) and not name.endswith("_"):
            return in_float32(func, args, kwargs)
    elif name.startswith(("fft_", "stft", "istft")) and "Half" in text:
        if name.endswith("stft") or kwargs.get("out") is not None:
            session.current().refuse(f"this {name} in float16")
        return _fft_in_half(name, func, args, kwargs)
    elif name in ("abs", "trace") and "not implemented for 'Bool'" in text and not kwargs:
        return args[0].clone() if name == "abs" else func(args[0].long())
    raise error
