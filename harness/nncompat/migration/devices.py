"""What it takes to make a call again on another device than the one that it was recorded on."""

import re
from typing import Any

from nncompat.migration import schema
from nncompat.migration.recorder import precision

# Each device has kernels of its own for these. They lay out their results as suits them, and a CPU
# takes up to a hundred times as long over them in half precision.
_LIBRARY = re.compile(
    r"conv|linear|matmul|mm_?$|einsum|tensordot|lstm|gru|rnn(?!\.)|attention"
    r"|(batch|instance|group|layer|rms)_?norm|pool|upsampl|interpolate|linalg|fft",
    re.IGNORECASE,
)
_MOVES = re.compile(r"\.(to|type|type_as|as_tensor)$")  # A copy for a GPU, and none for the host.
_CUDA_TYPE = re.compile(r"^torch\.cuda\.(?=\w+Tensor$)")
_GPU_OPTIONS = ("pin_memory", "capturable", "fused")  # They change how it runs, not what it gives.
_NO_KERNEL = re.compile(r"not implemented for '|with arguments from the '\w*CPU' backend")


def used_gpu(call: schema.Call) -> bool:
    return any(tensor.on_device for tensor in call.tensors)


def coarsest_type(call: schema.Call) -> str:
    """The half-precision type that any part of it is computed in, if there is one."""
    types = [tensor.dtype for tensor in call.tensors]
    types += [result.dtype for result in call.results.values()]
    return precision.coarsest([*types, *call.autocast.values()])


def has_library_kernel(call: schema.Call) -> bool:
    return bool(_LIBRARY.search(call.operation))


def decides_layout(call: schema.Call) -> bool:
    """Whether the layout of its result says more about the device than about the release."""
    return has_library_kernel(call) or bool(_MOVES.search(call.operation))


def only_a_gpu_can(error: BaseException | None) -> str:
    """Why a CPU raises this where a GPU does not, if that is so in every release."""
    if isinstance(error, RuntimeError) and str(error) == "ZeroDivisionError":
        return "it divides an integer by zero, which only a GPU lets pass"
    return "only a GPU has a kernel" if lacks_kernel(error) else ""


def lacks_kernel(error: BaseException | None) -> bool:
    return bool(_NO_KERNEL.search(str(error)))


def rehomed(call: dict[str, Any], on_host: bool) -> dict[str, Any]:
    """The call as data, with each way of naming a GPU made one that the target understands."""
    args, kwargs = call["args"]["items"], call["kwargs"]["items"]
    gpu = {"is": "device", "name": "cuda"}
    if type(kwargs.get("device")) is int:
        kwargs["device"] = gpu
    if call["operation"] == "torch.Tensor.to" and type(next(iter(args[1:]), None)) is int:
        args[1] = gpu
    moved: dict[str, Any] = _for_host(call) if on_host else call
    return moved


def keep_gpu_defaults(call: dict[str, Any]) -> None:
    """Spell out the options whose default is another on a GPU."""
    kwargs = call["kwargs"]["items"]
    if call["operation"] == "torch.linalg.lstsq" and kwargs.get("driver") is None:
        kwargs["driver"] = "gels"


def _for_host(node: Any) -> Any:
    if isinstance(node, str):
        return _CUDA_TYPE.sub("torch.", node)
    if isinstance(node, list):
        return list(map(_for_host, node))
    if isinstance(node, dict):
        return {key: _for_host(each) for key, each in node.items() if key not in _GPU_OPTIONS}
    return node
