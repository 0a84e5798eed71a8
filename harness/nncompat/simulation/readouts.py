"""What a tensor says of its device, and the calls that take only a host tensor."""

from typing import Any

import torch
from torch import Tensor

from nncompat.simulation import calls, devices, marks, session, strays
from nncompat.simulation.calls import Arguments, Function, Handler, Keywords
from nncompat.simulation.marks import CUDA, HOST, OTHER, device_of


def _reporting(answers: dict[torch.device, Any]) -> Handler:
    def report(func: Function, args: Arguments, kwargs: Keywords) -> Any:
        device = device_of(args[0])
        return func(*args) if device is HOST or args[0].is_meta else answers[device]

    return report


def _read(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    if devices.state.sync_debug_mode and device_of(args[0]) is CUDA:
        devices.synchronise()
    return func(*args, **kwargs)


def _numpy(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    tensor, device = args[0], device_of(args[0])
    if device is HOST:
        return func(*args, **kwargs)
    if not kwargs.get("force"):
        error = TypeError(
            f"can't convert {device} device type tensor to numpy. "
            "Use Tensor.cpu() to copy the tensor to host memory first."
        )
        strays.report_call(error, "Call .cpu() on it first, or compute this in PyTorch.")
    return func(tensor.clone(), *args[1:], **kwargs)


def _host_only(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    if any(device_of(tensor) is not HOST for tensor in calls.operands_of(args, kwargs)):
        error = TypeError(f"{calls.name_of(func)} is only implemented on CPU tensors")
        strays.report_call(error, "Use tensor operations, or run it on a .cpu() copy.")
    return func(*args, **kwargs)


def _tensor_split(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    sections = calls.argument(args, kwargs, 1, "tensor_indices_or_sections")
    if isinstance(sections, Tensor) and (device := device_of(sections)) is not HOST:
        message = (
            f"tensor_split expected tensor_indices_or_sections to be on cpu, but it's on {device}"
        )
        strays.report_call(RuntimeError(message), "Call .cpu() on the indices.")
    return calls.compute(func, args, kwargs)


def _repr(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    text: str = func(*args, **kwargs)
    if (device := device_of(args[0])) is HOST or args[0].is_meta or not text.endswith(")"):
        return text
    suffixes = (text.find(f", {name}=") for name in ("size", "dtype", "grad_fn", "requires_grad"))
    end = min((position for position in suffixes if position >= 0), default=len(text) - 1)
    return f"{text[:end]}, device='{device}'{text[end:]}"


def _format(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    return _repr(func, args, kwargs) if args[0].ndim else func(*args, **kwargs)


def _export(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    if device_of(args[0]) is not HOST:
        session.current().refuse("handing a GPU's memory to another library")
    return func(*args, **kwargs)


def _array_wrap(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    return marks.mark(func(*args, **kwargs), marks.here(HOST))


HANDLERS: dict[str, Handler] = {
    "is_cuda": _reporting({CUDA: True, OTHER: False}),
    "is_xpu": _reporting({CUDA: False, OTHER: True}),
    "is_cpu": _reporting({CUDA: False, OTHER: False}),
    "get_device": _reporting({CUDA: 0, OTHER: 0}),
    "is_shared": _reporting({CUDA: True, OTHER: True}),
    "__dlpack_device__": _reporting({CUDA: (2, 0), OTHER: (14, 0)}),
    **dict.fromkeys(("item", "tolist", "__bool__", "__int__", "__float__", "__index__"), _read),
    "numpy": _numpy,
    "__array__": _numpy,
    "__array_wrap__": _array_wrap,
    "__dlpack__": _export,
    **dict.fromkeys(("apply_", "map_", "map2_"), _host_only),
    "tensor_split": _tensor_split,
    "__repr__": _repr,
    "__format__": _format,
}
device = _reporting({CUDA: CUDA, OTHER: OTHER})
