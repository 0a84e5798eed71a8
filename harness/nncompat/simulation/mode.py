"""The function mode, which sees each call to PyTorch and picks its handler."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack

from nncompat.simulation import (
    calls,
    generators,
    gradients,
    kernels,
    leaves,
    marks,
    readouts,
    recurrent,
    restrictions,
    transfers,
)
from nncompat.simulation.calls import Arguments, Function, Handler, Keywords
from nncompat.simulation.session import active

__tracebackhide__ = True
_PLACELESS = {
    *("shape", "size", "dim", "ndim", "numel", "dtype", "layout", "stride", "is_contiguous"),
    *("requires_grad", "requires_grad=", "grad_fn", "is_leaf", "_version", "_base", "data_ptr"),
    *("is_floating_point", "is_complex", "is_sparse", "is_nested", "is_meta", "is_inference"),
    *("untyped_storage", "__reduce_ex__", "result_type", "_has_compatible_shallow_copy_type"),
    *("_set_grad_enabled", "__len__", "__hash__"),
}
_BY_NAME: dict[str, Handler] = {
    **dict.fromkeys(_PLACELESS, calls.forward),
    **dict.fromkeys(("layer_norm", "group_norm"), calls.normalise),
    "linalg_lstsq": calls.solve_least_squares,
    **readouts.HANDLERS,
    **transfers.HANDLERS,
    **recurrent.HANDLERS,
    **gradients.HANDLERS,
    **leaves.HANDLERS,
}
_handlers: dict[Function, Handler] = {
    Tensor.device.__get__: readouts.device,
    **gradients.BY_FUNCTION,
    **leaves.BY_FUNCTION,
}


def _draw(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    operands = calls.operands_of(args, kwargs)
    if not operands or kwargs.get("device") is not None:
        return transfers.create(func, args, kwargs)
    with generators.drawing_on(marks.device_of(operands[0]), calls.name_of(func), kwargs):
        return calls.compute(func, args, kwargs)


def _custom_operator(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    name = getattr(func, "overloadpacket", func)._qualified_op_name  # type: ignore[union-attr]
    if any(marks.device_of(t) is marks.CUDA for t in calls.operands_of(args, kwargs)):
        if name.startswith("quantized::"):
            kernels.report_cpu_only(name)
        else:
            active[-1].note(
                f"The operator {name} ran its CPU kernel, and only its operands were judged."
            )
    return calls.compute(func, args, kwargs)


def _choose(func: Function) -> Handler:
    name, packet = calls.name_of(func), getattr(func, "overloadpacket", func)
    if not getattr(packet, "_qualified_op_name", "aten::").startswith("aten::"):
        return _custom_operator
    if name in _BY_NAME:
        return _BY_NAME[name]
    if transfers.is_factory(func, name):
        return transfers.create
    if generators.RANDOM.fullmatch(name):
        return _draw
    return calls.compute_if_supported if kernels.SUSPECTS.fullmatch(name) else calls.compute


def _handler_of(func: Function) -> Handler:
    rule = restrictions.RULES.get(calls.name_of(func))
    return partial(restrictions.checked, rule, _choose(func)) if rule else _choose(func)


class _Mode(TorchFunctionMode):
    def __torch_function__(
        self, func: Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if not active:  # In a thread that has outlived the simulation.
            return func(*args, **kwargs)
        handler = _handlers.get(func) or _handlers.setdefault(func, _handler_of(func))
        if kwargs and handler is calls.compute and kwargs.get("device") is not None:
            handler = transfers.create
        try:
            return handler(func, args, kwargs)
        except Exception as error:
            if hasattr(error, "is_simulated"):
                error.__traceback__ = None  # As from a GPU, it comes out of the user's own call.
            raise


def is_on() -> bool:
    return any(isinstance(mode, _Mode) for mode in _get_current_function_mode_stack())


@contextmanager
def watching() -> Iterator[None]:
    """Turn the mode on in this thread, unless it is."""
    if is_on() or not active:
        yield
        return
    torch._C._push_on_torch_function_stack(_Mode())
    try:
        yield
    finally:
        # It need not be on top: `set_default_device` and others push modes that they never pop.
        _set_stack(_without_ours())


@contextmanager
def looking_away() -> Iterator[None]:
    stack = _get_current_function_mode_stack()
    _set_stack(_without_ours())
    try:
        yield
    finally:
        _set_stack(stack)


def _without_ours() -> list[Any]:
    return [mode for mode in _get_current_function_mode_stack() if not isinstance(mode, _Mode)]


def _set_stack(modes: list[Any]) -> None:
    for _ in range(torch._C._len_torch_function_stack()):
        torch._C._pop_torch_function_stack()
    for mode in modes:
        torch._C._push_on_torch_function_stack(mode)
