"""Backward. PyTorch's own derivatives keep to their devices, so only Python code is watched.

A gradient gets its mark when Python first sees it: it is where its tensor is.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial, wraps
from inspect import getattr_static
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.utils import checkpoint
from torch.utils.hooks import BackwardHook

from nncompat.frameworks.torch.trees import tensors_in
from nncompat.simulation import calls, marks, session, strays
from nncompat.simulation.blaming import cause_of
from nncompat.simulation.calls import Arguments, Function, Handler, Keywords
from nncompat.simulation.marks import CUDA, Place, copied_if_elsewhere, device_of, place_of
from nncompat.simulation.patching import Patches

Watching = Callable[[], AbstractContextManager[Any]]
_PLACES = "_nncompat_places"
_PLAIN_APPLY = getattr_static(torch.autograd.Function, "apply")


def _places(values: Any) -> list[Place | None]:
    values = values if isinstance(values, list | tuple) else [values]
    return [place_of(value) if isinstance(value, Tensor) else None for value in values]


def _placed(gradients: Any, places: list[Place | None]) -> tuple[Any, ...]:
    return tuple(
        copied_if_elsewhere(gradient, place) if place and isinstance(gradient, Tensor) else gradient
        for gradient, place in zip(gradients, places, strict=True)
    )


def _require_at(place: Place | None, gradient: Any, source: str) -> None:
    """Autograd moves a zero-dim gradient by itself, and no other."""
    if session.active and place and isinstance(gradient, Tensor) and gradient.ndim:
        expected, found = place.device, device_of(gradient)
        if found is not expected:
            error = RuntimeError(f"{source} - expected device {expected} but got {found}")
            strays.report(error, cause_of(gradient, f"is due on {expected} in backward"))


def _register_hook(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    hook, place = calls.argument(args, kwargs, 1, "hook"), place_of(args[0])
    # A parameter may move after this. Holding any other tensor would keep its graph alive.
    leaf = torch.utils.weak.TensorWeakRef(args[0]) if args[0].is_leaf else lambda: None

    @wraps(hook)
    def placing(gradient: Tensor) -> Any:
        if not session.active or gradient is None:
            return hook(gradient)
        now = place if (tensor := leaf()) is None else place_of(tensor)
        result = hook(copied_if_elsewhere(gradient, now))
        _require_at(now, result, f"hook '{calls.name_of(hook)}' has changed the type of value")
        return result

    return func(args[0], placing)


def _checked(hook: Callable[..., Any], module: Any, gradients: Any, *others: Any) -> Any:
    result = hook(module, gradients, *others)
    for place, gradient in zip(_places(gradients), result or (), strict=False):
        _require_at(place, gradient, "a module's backward hook has changed the type of value")
    return result


def _module_hooks(original: Callable[..., None], self: Any, module: Any, *kinds: Any) -> None:
    original(self, module, *([partial(_checked, hook) for hook in hooks] for hooks in kinds))


def _grad(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    if kwargs.get("is_grads_batched"):  # The engine gets them wrapped, and so without a mark.
        seeds = tensors_in([kwargs.get("grad_outputs")])
        for index, (place, seed) in enumerate(zip(_places(args[0]), seeds, strict=False)):
            _require_at(
                place, seed if seed.ndim > 1 else None, f"invalid gradient at index {index}"
            )
    gradients, inputs = func(*args, **kwargs), calls.argument(args, kwargs, 1, "inputs")
    return _placed(gradients, _places(inputs)) if isinstance(gradients, tuple) else gradients


@wraps(_PLAIN_APPLY.__func__)  # A model that holds `Own.apply` is pickled by that name.
def _apply(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = _PLAIN_APPLY.__get__(None, cls)(*args, **kwargs)
    for output in tensors_in([result]) if session.active else ():
        if getattr(output.grad_fn, _PLACES, None) == ([], []):
            setattr(output.grad_fn, _PLACES, (_places(args), _places(result)))
    return result


def _note_if_watched(node: Any) -> None:
    """Even where `apply` was looked up before the simulation began, and so is not ours."""
    if torch._C._is_torch_function_mode_enabled():
        setattr(node, _PLACES, ([], []))


def _backward(original: Callable[..., Any], node: Any, *gradients: Any) -> Any:
    if not hasattr(node, _PLACES):  # Its forward ran unseen, inside one of PyTorch's calls.
        with torch._C.DisableTorchFunction():
            return original(node, *gradients)
    inputs, outputs = getattr(node, _PLACES)
    result = original(node, *(_placed(gradients, outputs) if outputs else gradients))
    returned = result if isinstance(result, tuple) else (result,)
    for index, (place, gradient) in enumerate(zip(inputs, returned, strict=False)):
        if node.needs_input_grad[index]:
            source = f"Function {type(node).__name__} returned an invalid gradient at index {index}"
            _require_at(place, gradient, source)
    return result


def install(patches: Patches, watching: Watching) -> None:
    """`watching` turns the mode on again, inside a call that it is handling."""

    def run_backward(original: Callable[..., Any], roots: Any, *args: Any, **kwargs: Any) -> Any:
        places, seeds = _places(roots), calls.argument(args, kwargs, 0, "grad_tensors")
        for index, (place, seed) in enumerate(zip(places, seeds, strict=False)):
            if seed is not None and marks.on_storage(marks.holder(seed)):
                _require_at(place, seed, f"invalid gradient at index {index}")
        likeliest = next(filter(None, places), Place(CUDA))
        with watching(), marks.unseen_at(likeliest, only_gradients=True):
            return original(roots, *args, **kwargs)

    def saving(original: Callable[..., None], self: Any, pack_hook: Any, unpack_hook: Any) -> None:
        def pack(tensor: Tensor) -> Any:
            place = marks.on_storage(marks.holder(tensor))  # A result does not have its mark yet.
            with watching(), marks.unseen_at(Place(CUDA)):
                return place, pack_hook(tensor)

        def unpack(packed: Any) -> Any:
            with watching():
                tensor = unpack_hook(packed[1])
                _require_at(packed[0], tensor, "a saved tensor was unpacked elsewhere")
            return tensor

        is_checkpoint = type(self).__module__ == checkpoint.__name__
        original(self, *((pack_hook, unpack_hook) if is_checkpoint else (pack, unpack)))

    patches.wrap(torch.autograd, "_engine_run_backward", run_backward)
    patches.wrap(torch.autograd.graph.saved_tensors_hooks, "__init__", saving)
    patches.wrap(BackwardHook, "__init__", _module_hooks)
    patches.value(BackwardCFunction, "__init__", _note_if_watched)
    patches.wrap(BackwardCFunction, "apply", _backward)
    patches.value(torch.autograd.Function, "apply", classmethod(_apply))
    # A tensor is saved before it has its mark, so its device cannot be compared with a later one.
    checks = {"default": lambda x: {"shape": x.shape, "dtype": x.dtype}, "none": lambda x: None}
    patches.value(checkpoint, "_allowed_determinism_checks_to_fns", checks)


HANDLERS: dict[str, Handler] = {
    "register_hook": _register_hook,
    "backward": calls.forward,
}
BY_FUNCTION: dict[Any, Handler] = {
    torch.autograd.grad: _grad,
}
