"""Making a tensor on a device, and moving one to it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._device import _device_constructors

from nncompat.frameworks.torch import lazy_copies
from nncompat.frameworks.torch.trees import is_dense, tensors_in
from nncompat.simulation import calls, devices, generators, marks, mixing, session, strays, typed
from nncompat.simulation.blaming import cause_of
from nncompat.simulation.calls import Arguments, Function, Handler, Keywords
from nncompat.simulation.marks import CUDA, HOST, device_of, place_of

_PINNED = "_nncompat_is_pinned"
_FROM_DATA = {"tensor", "as_tensor", "asarray", "nested_tensor"}


def _whereabouts(tensor: Tensor) -> torch.device:
    return device_of(tensor) if tensor.is_cpu else tensor.device


def _is_copied_on_write(tensor: Tensor) -> bool:
    """Whether it is a weight that shares its whole storage with a template until it is written."""
    return (
        type(tensor) is torch.nn.Parameter
        and is_dense(tensor)
        and lazy_copies.is_pending(tensor)
        and tensor.is_contiguous()
        and tensor.nbytes == tensor.untyped_storage().nbytes()
    )


def _copy(tensor: Tensor, args: Arguments, kwargs: Keywords) -> Tensor:
    if args == (None, False) and kwargs.keys() == {"copy"} and _is_copied_on_write(tensor):
        return torch._lazy_clone(tensor)  # `Module.to` gives these arguments when it only moves.
    return tensor.to("cpu", *args, **kwargs)


def _moved(tensor: Tensor, to: Any, *args: Any, **kwargs: Any) -> Tensor:
    """The other arguments are those that `Tensor.to` takes after a device."""
    device = devices.resolve(to)
    if device is None:
        return tensor.to(to, *args, **kwargs)
    if device is device_of(tensor) and tensor.is_cpu:
        args = (tensor, "cpu", *args)
        result: Tensor = calls.run_at(place_of(tensor), Tensor.to, args, kwargs, computes=False)
        return result
    kwargs["copy"] = True
    is_blocking = not (kwargs.get("non_blocking") or True in args[:2])
    if is_blocking:
        devices.synchronise()
    place = marks.here(device)
    place.was_moved = True
    session.current().device_tensors += device is not HOST
    result, source = _copy(tensor, args[:2], kwargs), place_of(tensor)
    if result.grad_fn is not None:
        result.grad_fn.register_prehook(lambda gradients: marks.gradients_go_to(source))
    marks.mark(result, place)
    return result if is_blocking or device is not HOST or tensor.is_sparse else _pinned(result)


def _to(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    tensor, *rest = args
    others = {name: kwargs[name] for name in kwargs.keys() - {"device", "tensor", "other"}}
    given = (kwargs[name] for name in ("device", "tensor", "other") if name in kwargs)
    target = rest.pop(0) if rest else next(given, None)
    if isinstance(target, Tensor):
        return _moved(tensor, _whereabouts(target), target.dtype, *rest, **others)
    if isinstance(target, str | torch.device) or type(target) is int:
        return _moved(tensor, target, *rest, **others)
    if kwargs.get("device") is not None:
        return _moved(tensor, kwargs["device"], *args[1:], **others)
    return calls.compute(func, args, kwargs)


def _cuda(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    device = calls.argument(args, kwargs, 1, "device")
    if device is None or isinstance(device, int):
        device = torch.device("cuda", device) if device is not None and device >= 0 else CUDA
    if torch.device(device).type != "cuda":
        fix = "Use .to(device), which takes any device."
        strays.report_call(RuntimeError("Invalid device, must be cuda device"), fix)
    layout = kwargs.get("memory_format", torch.preserve_format)
    non_blocking = bool(calls.argument(args, kwargs, 2, "non_blocking"))
    return _moved(args[0], device, non_blocking=non_blocking, memory_format=layout)


def _cpu(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    return _moved(args[0], HOST, **kwargs)


def _type(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    tensor, wanted = args[0], calls.argument(args, kwargs, 1, "dtype")
    if wanted is None:
        return typed.name_on(_whereabouts(tensor), func(tensor))
    if isinstance(wanted, torch.dtype) or not (parsed := typed.parse(wanted)):
        return calls.compute(func, args, kwargs)
    result = _moved(tensor, *parsed)
    if device_of(result) is not device_of(tensor):
        place_of(result).was_moved = False  # It is mostly meant as a cast.
    return result


def _type_as(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    other = calls.argument(args, kwargs, 1, "other")
    return _moved(args[0], _whereabouts(other), other.dtype)


def _parse_to(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    """`Module.to` reads its arguments with this."""
    if args and isinstance(args[0], Tensor):
        args = (_whereabouts(args[0]), args[0].dtype, *args[1:])
    return _device(func, args, kwargs)


def _device(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    if args and type(args[0]) is int:
        args = (devices.named(args[0]), *args[1:])
    if type(kwargs.get("device")) is int:
        kwargs = {**kwargs, "device": devices.named(kwargs["device"])}
    return func(*args, **kwargs)


def _pinned(tensor: Tensor) -> Tensor:
    if device_of(tensor) is not HOST:
        kind = typed.name_on(CUDA, tensor.type())
        error = RuntimeError(f"cannot pin '{kind}' only dense CPU tensors can be pinned")
        strays.report_call(error, "Keep the data on the CPU and move each batch, or do not pin it.")
    setattr(marks.holder(tensor), _PINNED, True)
    return tensor


def _is_pinned(func: Function, args: Arguments, kwargs: Keywords) -> bool:
    return hasattr(marks.holder(args[0]), _PINNED)


def _pin_memory(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    if _is_pinned(func, args, kwargs):
        return args[0]
    return _pinned(marks.mark(args[0].clone(), place_of(args[0])))


def create(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    """A factory, or any call that is given a device."""
    name, spec = calls.name_of(func), kwargs.get("device")
    if spec is None and func in _device_constructors():
        spec = devices.default()
    source = _source(name, args, kwargs)
    implied = HOST if source is None else _whereabouts(source)
    device = devices.resolve(implied if spec is None else spec)
    if device is None:
        return func(*args, **kwargs)
    pinned = kwargs.get("pin_memory")
    kwargs = {**kwargs, "pin_memory": False} if pinned else kwargs
    kwargs = kwargs if spec is None else {**kwargs, "device": "cpu"}
    if name == "new" and len(given := tensors_in(args)) > 1:
        mixing.agree("new", given[:2])
    if isinstance(out := kwargs.get("out"), Tensor) and (found := device_of(out)) is not device:
        message = f"device type {device.type} does not match device type of out parameter ({found})"
        strays.report(RuntimeError(message), cause_of(out, f"is the `out` of {name} on {device}"))
    data = args[0] if args else None
    is_elsewhere = isinstance(data, Tensor) and device_of(data) is not device
    if name in _FROM_DATA and (
        is_elsewhere or (isinstance(data, np.ndarray) and device is not HOST)
    ):
        if kwargs.get("copy") is False:
            error = ValueError(f"can't alias tensor from another device to '{device.type}'")
            strays.report_call(error, "Leave out copy=False, as a move has to copy.")
        args = (data.clone() if isinstance(data, Tensor) else np.array(data), *args[1:])
    if name.startswith("sparse_"):
        args = _sparse_parts(name, args, device, is_given=spec is not None)
    # What is made like a host tensor is stray because that one is.
    place = place_of(source) if source is not None and device_of(source) is device else None
    place = place if place and place.origin else marks.here(device)
    with generators.drawing_on(device, name, kwargs):
        result = calls.run_at(place, func, args, kwargs, computes=False)
    return _pinned(result) if pinned else result


def _source(name: str, args: Arguments, kwargs: Keywords) -> Tensor | None:
    """The tensor whose device a factory takes, if it is given none."""
    first = calls.argument(args, kwargs, 0, "input" if name.endswith("_like") else "data")
    if name.startswith("sparse_"):
        return next(reversed(tensors_in(args)), kwargs.get("values"))
    if name == "nested_tensor":
        return next(iter(tensors_in(args)), None)
    follows = name in _FROM_DATA or name.startswith("new") or name.endswith(("_like", "_to_copy"))
    found = first if follows else kwargs.get("out")
    return found if isinstance(found, Tensor) else None


def _sparse_parts(name: str, args: Arguments, device: torch.device, is_given: bool) -> Arguments:
    if is_given:
        return tuple(_moved(part, device) if isinstance(part, Tensor) else part for part in args)
    if parts := tensors_in(args):
        mixing.agree(name, parts)
    return args


def is_factory(func: Function, name: str) -> bool:
    return func in _device_constructors() or name.startswith("new") or name.endswith("_like")


HANDLERS: dict[str, Handler] = {
    "to": _to,
    "cuda": _cuda,
    "cpu": _cpu,
    "type": _type,
    "type_as": _type_as,
    "_parse_to": _parse_to,
    "device": _device,
    "pin_memory": _pin_memory,
    "is_pinned": _is_pinned,
}
