"""Running one call where its operands are. Nearly every call comes this way, so speed matters."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from nncompat.frameworks.torch.trees import tensors_in
from nncompat.simulation import autocast, devices, kernels, marks, mixing, rules, stacks
from nncompat.simulation.marks import HOST, UNKNOWN, Place, place_of, settle
from nncompat.simulation.session import active

__tracebackhide__ = True
Function = Callable[..., Any]
Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
Handler = Callable[[Function, Arguments, Keywords], Any]


def name_of(func: Function) -> str:
    """As ATen has it. A property's getter has the property's name, and its setter ends in "="."""
    name: str = getattr(func, "__name__", "")
    if name in ("__get__", "__set__"):
        owner = getattr(func, "__self__", None)
        return getattr(getattr(owner, "fget", owner), "__name__", "") + "=" * (name == "__set__")
    return name.partition(".")[0]


def argument(args: Arguments, kwargs: Keywords, position: int, name: str) -> Any:
    return args[position] if position < len(args) else kwargs.get(name)


def operands_of(args: Arguments, kwargs: Keywords) -> list[Tensor]:
    return tensors_in((*args, *kwargs.values()) if kwargs else args)


def compute(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    operands = operands_of(args, kwargs)
    if not operands:
        return run_at(None, func, args, kwargs)
    place = place_of(operands[0])
    for tensor in operands[1:]:
        if place_of(tensor).device is not place.device:
            return compute_watched(func, args, kwargs, operands)
    if place.device is HOST and (place is UNKNOWN or not operands[0].ndim):
        # A number may join a device tensor, so the first tensor that is made from it is the stray.
        made = (place_of(tensor) for tensor in operands if tensor.ndim)
        return run_at(
            next((each for each in made if each is not UNKNOWN), None), func, args, kwargs
        )
    return run_at(place, func, args, kwargs)


def compute_watched(
    func: Function, args: Arguments, kwargs: Keywords, operands: list[Tensor]
) -> Any:
    name = name_of(func)
    if name in rules.CHECKED_FIRST:
        place = mixing.agree(name, operands)
        is_product = kernels.SUSPECTS.fullmatch(name) and all(t.ndim for t in operands)
        if is_product and place.device is marks.CUDA:
            kernels.require_kernel("mm", operands[0])
        return run_at(place, func, args, kwargs)
    if name in rules.FOLLOW_THE_FIRST:
        return run_at(place_of(operands[0]), func, args, kwargs)
    devices.check_process()
    active[-1].device_calls += 1
    call = partial(func, *args, **kwargs)
    return mixing.watch(name.strip("_"), partial(autocast.on_device, call), operands)


def run_at(
    place: Place | None, func: Function, args: Arguments, kwargs: Keywords, computes: bool = True
) -> Any:
    """Call it unchecked, and put the results there. With no `place` they are new, on the host."""
    on_device = place is not None and place.device is not HOST
    if not on_device:
        result = func(*args, **kwargs)
    else:
        if devices.state.is_forked:
            devices.check_process()
        try:
            if torch._C._is_any_autocast_enabled():
                result = autocast.on_device(partial(func, *args, **kwargs))
            else:
                result = func(*args, **kwargs)
        except RuntimeError as error:
            result = kernels.without_cpu_kernel(error, name_of(func), func, args, kwargs)
    results = [result] if type(result) is Tensor else tensors_in([result])
    if results:
        if not computes:
            active[-1].device_tensors += on_device
        elif on_device:
            active[-1].device_calls += 1
        else:
            active[-1].host_calls += 1
        place = place or marks.here(HOST)
        for tensor in results:
            # Some calls want lengths on the host, so those keep the line that computed them.
            is_traced = on_device and tensor.dtype is torch.int64 and tensor.ndim == 1
            origin = stacks.direct_call() if is_traced else ()
            settle(tensor, Place(place.device, origin) if origin else place)
    return result


def forward(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    """For a call to which placement makes no difference."""
    return func(*args, **kwargs)


def normalise(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    """Layer and group normalisation take float32 weights with any input only on the CPU."""
    input, *weights = operands_of(args, kwargs)
    other = next((weight.dtype for weight in weights if weight.dtype is not input.dtype), None)
    if other and marks.device_of(input) is marks.CUDA and not torch.is_autocast_enabled("cuda"):
        kernels.report_mixed_types(input.dtype, other)
    return compute(func, args, kwargs)


def solve_least_squares(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    """CUDA's only driver needs full rank, and gives no rank or singular values."""
    if marks.device_of(operands_of(args, kwargs)[0]) is marks.CUDA and not kwargs.get("driver"):
        kwargs = {**kwargs, "driver": "gels"}
    return compute(func, args, kwargs)


def compute_if_supported(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    """For a call that may need a kernel that only the CPU has."""
    operands = operands_of(args, kwargs)
    if operands and kernels.may_be_missing(name_of(func), operands[0]):
        return compute_watched(func, args, kwargs, operands)
    result = compute(func, args, kwargs)
    if kernels.must_be_deterministic():
        kernels.require_deterministic(tensors_in([result]))
    return result
